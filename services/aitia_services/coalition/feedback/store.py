"""Storing verdicts. Each function is a step inside a transaction, or a read.

Verdicts outlive the diagnoses that they are about, since trust is the whole record.
"""

import json
import time
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from aitia_api.v1 import feedback_pb2 as pb
from aitia_services.coalition.store import DELIVERIES, MARKS, VERDICT_COUNTER, VERDICTS
from aitia_services.runtime import wire
from aitia_services.runtime.database import execute, execute_each, upsert
from aitia_services.runtime.learning import store as learning
from aitia_services.runtime.retention import delete_some

_LESSONS_AT_ONCE = 250

_V, _M, _D = VERDICTS.c, MARKS.c, DELIVERIES.c
_LOCK = VERDICT_COUNTER.update().values(last=VERDICT_COUNTER.c.last).returning(VERDICT_COUNTER.c.last)
_COUNT = VERDICT_COUNTER.update()
# One row for each agent that a verdict has yet to reach, or a single one without an agent.
_SHOWN = sa.select(_V.key, _V.holders, _V.body, _D.agent).outerjoin(DELIVERIES, _D.key == _V.key)
_ONE = _SHOWN.where(_V.key == sa.bindparam("key"))
_NAMED = _SHOWN.where(_V.id == sa.bindparam("id")).order_by(_V.sequence.desc())
_TAUGHT = sa.select(_V.taught).where(_V.key == sa.bindparam("key"))
_MARK, _UNMARK = MARKS.insert(), MARKS.delete().where(_M.key == sa.bindparam("key"))
_NOT_LATER = _D.given <= sa.literal_column("excluded.given")
_FOR_AGENT = _D.agent == sa.bindparam("agent")
_UNDELIVERED = sa.select(_D.body).where(_FOR_AGENT).order_by(_D.given).limit(_LESSONS_AT_ONCE + 1)
_DELIVERED = DELIVERIES.delete().where(
    _FOR_AGENT, _D.lesson == sa.bindparam("lesson"), _D.given == sa.bindparam("given")
)


class Mark(NamedTuple):
    """How one agent did on one diagnosis."""

    agent: str
    correlates: bool
    named: str  # the cause that it put first, if any
    hit: bool
    truth: str  # the true cause, if it was this agent's to find


class Ruling(NamedTuple):
    """A verdict that has been checked, with all that follows from it."""

    key: str
    feedback: pb.Feedback
    marks: Sequence[Mark]
    lessons: Sequence[tuple[str, pb.Lesson]]  # each with its agent
    holders: Sequence[str] = ()  # the domains whose insides it names
    example: bytes | None = None  # for the combination


class Held(NamedTuple):
    feedback: pb.Feedback
    holders: Sequence[str]


class Taken(NamedTuple):
    held: Held  # after a repeat it is the earlier one, with its own holders
    repeated: bool = False
    replaced: bool = False


def _says(feedback: pb.Feedback) -> tuple[str, str]:
    return feedback.cause, feedback.resource.casefold()


def put(rulings: Sequence[Ruling], connection: sa.Connection) -> list[Taken]:
    """In order, so of two on one diagnosis the later stands."""
    last = execute(connection, _LOCK, {}).fetchall()[0][0]
    taken, examples = [], {}
    for ruling in rulings:
        old = get(ruling.key, connection)
        if old and _says(old.feedback) == _says(ruling.feedback):
            if ruling.feedback.note:
                old.feedback.note, old.feedback.author = ruling.feedback.note, ruling.feedback.author
                _write(ruling.key, old, connection)
            taken.append(Taken(old, repeated=True))
            continue
        new = _replace(old, ruling, last := last + 1, connection)
        taken.append(Taken(new, replaced=old is not None))
        if new.feedback.kind == pb.FEEDBACK_KIND_CASE:
            given = new.feedback.update_time.ToMicroseconds()
            examples[ruling.key] = learning.Lesson(ruling.key, given, ruling.example)
    execute(connection, _COUNT, {"last": last})
    if examples:
        learning.put_lessons(connection, examples.values())
    return taken


def _replace(old: Held | None, ruling: Ruling, sequence: int, connection: sa.Connection) -> Held:
    key, new = ruling.key, pb.Feedback(sequence=sequence)
    new.MergeFrom(ruling.feedback)
    # Agents keep the later of two lessons, and managers' clocks differ.
    given = max(time.time_ns() // 1000, old.feedback.update_time.ToMicroseconds() + 1 if old else 0)
    new.update_time.FromMicroseconds(given)
    lessons = {(agent, lesson.key): _dated(lesson, given) for agent, lesson in ruling.lessons}
    taught = json.dumps(list(lessons))
    if old:
        execute(connection, _UNMARK, {"key": key})
        lessons = _withdrawals(key, old, connection) | lessons
    _write(key, held := Held(new, ruling.holders), connection, taught=taught)
    execute_each(connection, _MARK, [mark._asdict() | {"key": key} for mark in ruling.marks])
    deliveries = [
        {"agent": agent, "lesson": name, "key": key}
        | {"given": lesson.update_time.ToMicroseconds(), "body": lesson.SerializeToString()}
        for (agent, name), lesson in lessons.items()
    ]
    upsert(connection, DELIVERIES, deliveries, _NOT_LATER)
    new.awaited[:] = sorted({agent for agent, _ in lessons}.union(old.feedback.awaited if old else ()))
    return held


def _withdrawals(key: str, old: Held, connection: sa.Connection) -> dict[tuple[str, str], pb.Lesson]:
    """An empty lesson for each that a verdict gave, as its agent may have left the case or the incident.

    It is dated just after that verdict, so a share that has been judged elsewhere since keeps that lesson.
    """
    ((taught,),) = execute(connection, _TAUGHT, {"key": key}).fetchall()
    given = old.feedback.update_time.ToMicroseconds() + 1
    return {(a, name): _dated(pb.Lesson(key=name, no_cause=True), given) for a, name in json.loads(taught)}


def _dated(lesson: pb.Lesson, given: int) -> pb.Lesson:
    lesson.update_time.FromMicroseconds(given)
    return lesson


def _write(key: str, held: Held, connection: sa.Connection, **more: str) -> None:
    feedback, holders = held.feedback, " ".join(held.holders)
    row = {"key": key, "id": feedback.id, "sequence": feedback.sequence, "holders": holders, **more}
    upsert(connection, VERDICTS, [row | {"body": feedback.SerializeToString()}])


def _held(rows: Iterable[Sequence[Any]]) -> list[Held]:
    found: dict[str, Held] = {}
    for key, holders, body, agent in rows:
        if key not in found:
            found[key] = Held(pb.Feedback.FromString(body), holders.split())
            del found[key].feedback.awaited[:]
        if agent:
            awaited = found[key].feedback.awaited
            awaited[:] = sorted({*awaited, agent})
    return list(found.values())


def get(key: str, connection: sa.Connection) -> Held | None:
    return next(iter(_held(execute(connection, _ONE, {"key": key}).fetchall())), None)


def named(name: str, connection: sa.Connection) -> list[Held]:
    """The verdicts under an id, newest first."""
    return _held(execute(connection, _NAMED, {"id": name}).fetchall())


def page(before: int | None, size: int, connection: sa.Connection) -> list[Held]:
    keys = sa.select(_V.key).order_by(_V.sequence.desc()).limit(size).correlate(None)
    listed = _V.key.in_(keys if before is None else keys.where(_V.sequence < before))
    return _held(connection.execute(_SHOWN.where(listed).order_by(_V.sequence.desc())))


def marks(connection: sa.Connection) -> list[tuple[Mark, int]]:
    """Each distinct mark, and how often it was given."""
    columns = [_M[name] for name in Mark._fields]
    rows = connection.execute(sa.select(*columns, sa.func.count()).group_by(*columns))
    return [(Mark(*row[:-1]), row[-1]) for row in rows]


def undelivered(agent: str, connection: sa.Connection) -> tuple[list[pb.Lesson], bool]:
    """The oldest few, and whether there are more."""
    rows = execute(connection, _UNDELIVERED, {"agent": agent}).fetchall()
    bodies = wire.fitting([body for (body,) in rows[:_LESSONS_AT_ONCE]], len)
    return list(map(pb.Lesson.FromString, bodies)), len(rows) > len(bodies)


def mark_delivered(agent: str, lessons: Sequence[pb.Lesson], connection: sa.Connection) -> None:
    """One that has been replaced meanwhile stays."""
    sent = [{"agent": agent, "lesson": it.key, "given": it.update_time.ToMicroseconds()} for it in lessons]
    execute_each(connection, _DELIVERED, sent)


def expire(connection: sa.Connection, before: float) -> int:
    """An agent that has been away for so long drops the findings that these lessons are about."""
    return delete_some(connection, DELIVERIES, _D.given < int(before * 1e6))


def awaited(connection: sa.Connection) -> Sequence[str]:
    """The agents that some verdict has yet to reach."""
    return connection.scalars(sa.select(_D.agent).distinct()).all()
