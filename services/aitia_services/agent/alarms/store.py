"""An alarm agent's tables. Each function is a step inside a transaction, or a read."""

import hashlib
import math
import time
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec
import sqlalchemy as sa
from msgspec.msgpack import Decoder, decode, encode
from msgspec.structs import replace

from aitia.fragments.world import WINDOW
from aitia.incidents.records import UNEXPLAINED, Event, Incident, State, Symptom
from aitia.sensitivity.briefs import Brief
from aitia_services.runtime.database import execute, execute_each, insert, upsert
from aitia_services.runtime.incident_wire import Versioned
from aitia_services.runtime.retention import delete_some

MIGRATIONS = Path(__file__).with_name("migrations")
METADATA = sa.MetaData()

_SERIAL = sa.BigInteger().with_variant(sa.Integer, "sqlite")
_REPORTS_AT_ONCE = 1000
_EXPLAINED_AT_ONCE = 50
_NEARBY = 30

# The correlator's rows, as one change a commit. That costs one insert, however many alarms it holds.
_CHECKPOINTS = sa.Table(
    "checkpoints",
    METADATA,
    sa.Column("serial", _SERIAL, primary_key=True),
    sa.Column("body", sa.LargeBinary, nullable=False),
)
# The live alarms as they came. Those after the last checkpoint are taken again at a start.
_JOURNAL = sa.Table(
    "journal",
    METADATA,
    sa.Column("serial", _SERIAL, primary_key=True, autoincrement=False),
    sa.Column("latest", sa.Double, nullable=False, index=True),  # of its arrival and its alarms' times
    sa.Column("body", sa.LargeBinary, nullable=False),
)
_RECORDING = sa.Table(
    "recording",
    METADATA,
    sa.Column("serial", _SERIAL, primary_key=True),
    sa.Column("digest", sa.Text, nullable=False, unique=True),
    sa.Column("records", sa.Integer, nullable=False),
    sa.Column("received", sa.Double, nullable=False),
    sa.Column("played", sa.Boolean, nullable=False),
    sa.Column("body", sa.LargeBinary, nullable=False),
)
_COUNTER = sa.Table("recorded_counter", METADATA, sa.Column("last", sa.BigInteger, nullable=False))
_INCIDENTS = sa.Table(
    "own_incidents",
    METADATA,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("revision", sa.Integer, nullable=False),
    sa.Column("unreported", sa.Boolean, nullable=False, index=True),
    sa.Column("identity", sa.Text, index=True),  # by which the next replay knows it, until it is sealed
    sa.Column("ended", sa.Double, index=True),
    sa.Column("summary", sa.LargeBinary, nullable=False),
    sa.Column("details", sa.LargeBinary, nullable=False),
    sa.Column("explanation", sa.LargeBinary),
    sa.Column("unexplained", sa.Boolean, nullable=False, server_default=sa.false(), index=True),
    sa.Column("live_start", sa.Double),
    # A live incident that only replays revise from now on.
    sa.Column("adopted", sa.Boolean, nullable=False, server_default=sa.false()),
    sa.Column("start", sa.Double, index=True),
    sa.Column("surprising", sa.Boolean, nullable=False, server_default=sa.false()),
    # The manager has yet to hear that `surprising` has changed.
    sa.Column("untold", sa.Boolean, nullable=False, server_default=sa.false(), index=True),
)
_C, _J, _R, _I = _CHECKPOINTS.c, _JOURNAL.c, _RECORDING.c, _INCIDENTS.c
_APPEND, _NOTE = _CHECKPOINTS.insert(), _JOURNAL.insert()
_OURS = ~_I.adopted
_NAMED = _I.id == sa.bindparam("name")
_WHOLE = sa.select(_I.summary, _I.details).where(_NAMED)
_BEGUN = (
    sa.select(_I.summary, _I.details)
    .where(_I.start <= sa.bindparam("moment"))
    .order_by(_I.start.desc())
    .limit(_NEARBY)
)
_EXPLANATION = sa.select(_I.summary, _I.explanation).where(_NAMED)
_UPDATE = _INCIDENTS.update().where(_NAMED)
_REPORTED = _UPDATE.where(_I.revision == sa.bindparam("seen")).values(unreported=False)
_EXPLAINED = _UPDATE.where(_I.revision == sa.bindparam("seen")).values(unexplained=False)
_BRIEF = _UPDATE.values(explanation=sa.bindparam("body"))
_FLAG = _UPDATE.where(_I.surprising != sa.bindparam("odd")).values(
    surprising=sa.bindparam("odd"), untold=True
)
_TOLD = _UPDATE.where(_I.surprising == sa.bindparam("odd")).values(untold=False)
_UNREPORTED = sa.select(_I.summary).where(_I.unreported == sa.true()).limit(_REPORTS_AT_ONCE)
_UNEXPLAINED = (
    sa.select(_I.summary, _I.explanation).where(_I.unexplained == sa.true()).limit(_EXPLAINED_AT_ONCE)
)
UNTOLD = (
    sa.select(_I.id, _I.surprising)
    .where(_I.untold == sa.true(), _I.unreported == sa.false())
    .limit(_REPORTS_AT_ONCE)
)

_DETAILS = Decoder(tuple[tuple[Symptom, ...], dict[str, tuple[str, ...]]])

Rows = dict[str, bytes | None]


class Held(msgspec.Struct, frozen=True):
    """The newest revision of one of the agent's own incidents."""

    incident: Versioned
    event: Event
    other: str = ""
    transcript: str = ""
    recorded: bool = False


class _Span(msgspec.Struct):
    state: State
    start: float
    end: float | None


class _Outline(msgspec.Struct):
    """The little of a `Held` that says when it stood."""

    incident: _Span


class Explained(NamedTuple):
    """An incident's newest revision, and the last explanation of it or of an earlier one."""

    id: str
    revision: int
    alarms: int
    recorded: bool
    brief: Brief | None


class Take(NamedTuple):
    """One addition to the recording."""

    body: bytes
    records: int


class Page(NamedTuple):
    """One batch in the journal."""

    serial: int
    latest: float
    body: bytes


class Backlog(NamedTuple):
    takes: int = 0
    records: int = 0
    unplayed: int = 0
    received: float = 0  # when the newest take came


def append(connection: sa.Connection, change: bytes) -> None:
    execute(connection, _APPEND, {"body": change})


def is_empty(connection: sa.Connection) -> bool:
    return connection.scalar(sa.select(_C.serial).limit(1)) is None


def begin(connection: sa.Connection, change: bytes, last_id: int) -> None:
    """The first write to an empty database."""
    append(connection, change)
    connection.execute(_COUNTER.update().values(last=last_id))


def note(connection: sa.Connection, pages: Sequence[Page]) -> None:
    execute_each(connection, _NOTE, [page._asdict() for page in pages])


def pages_after(serial: int, connection: sa.Connection) -> list[bytes]:
    return list(connection.scalars(sa.select(_J.body).where(_J.serial > serial).order_by(_J.serial)))


def pages_since(moment: float, connection: sa.Connection) -> list[bytes]:
    return list(connection.scalars(sa.select(_J.body).where(_J.latest >= moment).order_by(_J.serial)))


def checkpoint(connection: sa.Connection) -> tuple[dict[str, bytes], int, int]:
    """The rows as they stand, the serial of the last change, and the size of all the changes."""
    rows: Rows = {}
    last = size = 0
    for change in connection.execute(sa.select(_C.serial, _C.body).order_by(_C.serial)):
        rows |= decode(change.body, type=Rows)
        last, size = change.serial, size + len(change.body)
    return {name: row for name, row in rows.items() if row is not None}, last, size


def compact(connection: sa.Connection, whole: bytes, last: int) -> None:
    connection.execute(_CHECKPOINTS.delete().where(_C.serial < last))
    connection.execute(_CHECKPOINTS.update().where(_C.serial == last), {"body": whole})


def put(
    connection: sa.Connection, news: Collection[Held], identities: Mapping[str, str] | None = None
) -> None:
    rows = [
        {
            "id": held.incident.id,
            "revision": held.incident.revision,
            "start": held.incident.start,
            "unreported": True,
            "unexplained": True,
            "identity": identities[held.incident.id] if identities else None,
            "ended": None if held.incident.state is State.OPEN and not held.recorded else time.time(),
            "summary": encode(replace(held, incident=replace(held.incident, alarms=(), affected={}))),
            "details": encode((held.incident.alarms, held.incident.affected)),
        }
        | ({} if held.recorded else {"live_start": held.incident.start})
        for held in news
    ]
    upsert(connection, _INCIDENTS, rows, None if identities else _OURS)


def _whole(summary: bytes, details: bytes) -> Held:
    held, (alarms, affected) = decode(summary, type=Held), _DETAILS.decode(details)
    return replace(held, incident=replace(held.incident, alarms=alarms, affected=affected))


def get(name: str, connection: sa.Connection) -> Held | None:
    rows = execute(connection, _WHOLE, {"name": name}).fetchall() if name.isprintable() else ()
    return _whole(*rows[0]) if rows else None


def begun_before(moment: float, connection: sa.Connection) -> list[Incident]:
    """Of the last few incidents, those that still stood a window before `moment`, with their alarms."""
    found: list[Incident] = []
    for summary, details in execute(connection, _BEGUN, {"moment": moment}).fetchall():
        span = decode(summary, type=_Outline).incident
        end = max(span.end or math.inf, span.start + WINDOW)
        if span.state in (State.OPEN, State.CLOSED) and moment <= end + WINDOW:
            found.append(_whole(summary, details).incident)
    return found


def summaries(names: Iterable[str], connection: sa.Connection) -> list[Held]:
    query = sa.select(_I.summary).where(_I.id.in_(list(filter(str.isprintable, names))))
    return [decode(summary, type=Held) for summary in connection.scalars(query)]


def unreported(connection: sa.Connection) -> list[Held]:
    return [decode(summary, type=Held) for (summary,) in execute(connection, _UNREPORTED, {}).fetchall()]


def count_unreported(connection: sa.Connection) -> int:
    return connection.scalar(sa.select(sa.func.count()).where(_I.unreported == sa.true())) or 0


def mark_reported(
    revisions: Iterable[tuple[str, int]], flags: Mapping[str, bool], connection: sa.Connection
) -> None:
    execute_each(connection, _REPORTED, [{"name": name, "seen": revision} for name, revision in revisions])
    execute_each(connection, _TOLD, [{"name": name, "odd": odd} for name, odd in flags.items()])


def _explained(summary: bytes, body: bytes | None) -> Explained:
    held = decode(summary, type=Held)
    incident, brief = held.incident, decode(body, type=Brief) if body else None
    return Explained(incident.id, incident.revision, incident.alarm_count, held.recorded, brief)


def explanation(name: str, connection: sa.Connection) -> Explained | None:
    rows = execute(connection, _EXPLANATION, {"name": name}).fetchall() if name.isprintable() else ()
    return _explained(*rows[0]) if rows else None


def unexplained(connection: sa.Connection) -> list[Explained]:
    return [_explained(*row) for row in execute(connection, _UNEXPLAINED, {}).fetchall()]


def put_explanations(connection: sa.Connection, briefs: Iterable[Brief]) -> None:
    execute_each(connection, _BRIEF, [{"name": brief.id, "body": encode(brief)} for brief in briefs])


def mark_explained(connection: sa.Connection, done: Collection[Explained]) -> None:
    briefs = [each.brief for each in done if each.brief]
    put_explanations(connection, briefs)
    execute_each(connection, _EXPLAINED, [{"name": each.id, "seen": each.revision} for each in done])
    # The manager knows by itself that the unexplained is surprising.
    flags = [{"name": brief.id, "odd": brief.surprising and brief.cause != UNEXPLAINED} for brief in briefs]
    execute_each(connection, _FLAG, flags)


def record(connection: sa.Connection, takes: Sequence[Take]) -> Backlog:
    """Add to the recording what it does not hold already, and say how much that was."""
    now, added = time.time(), []
    statement = insert(connection, _RECORDING).on_conflict_do_nothing().returning(_R.serial)
    for take in takes:
        row = {"digest": hashlib.sha256(take.body).hexdigest(), "received": now, "played": False}
        if connection.scalar(statement, row | take._asdict()) is not None:
            added.append(take.records)
    return Backlog(len(added), sum(added), len(added), now if added else 0)


def backlog(connection: sa.Connection) -> Backlog:
    unplayed = sa.func.sum(sa.case((_R.played, 0), else_=1))
    query = sa.select(sa.func.count(), sa.func.sum(_R.records), unplayed, sa.func.max(_R.received))
    takes, records, waiting, received = connection.execute(query).one()
    return Backlog(takes, int(records or 0), int(waiting or 0), received or 0)


def recording(connection: sa.Connection) -> tuple[list[bytes], int]:
    """The takes in order of arrival, and the serial of the last."""
    rows = connection.execute(sa.select(_R.serial, _R.body).order_by(_R.serial)).all()
    return [row.body for row in rows], rows[-1].serial if rows else 0


def adopt(connection: sa.Connection, since: float, covers: Callable[[float], bool]) -> None:
    """Hand the live incidents of some periods over to the replay."""
    query = sa.select(_I.id, _I.live_start).where(_I.live_start >= since, _I.identity.is_(None))
    if rows := [{"name": name} for name, start in connection.execute(query) if covers(start)]:
        connection.execute(_UPDATE.values(adopted=True, identity=_I.id), rows)


def holds_adopted(connection: sa.Connection) -> bool:
    """Whether some live incident is open that only a replay can close."""
    query = sa.select(_I.summary).where(_I.identity.is_not(None), _I.adopted)
    return any(decode(row, type=Held).incident.state is State.OPEN for row in connection.scalars(query).all())


def replayed(connection: sa.Connection) -> tuple[dict[str, Held], int]:
    """By identity, the incidents that a replay may still change; and the number of the last id given."""
    query = sa.select(_I.identity, _I.summary, _I.details).where(_I.identity.is_not(None))
    earlier = {row.identity: _whole(row.summary, row.details) for row in connection.execute(query)}
    return earlier, connection.scalar(sa.select(_COUNTER.c.last)) or 0


def close_replay(connection: sa.Connection, last_id: int, played: int, seal: bool) -> None:
    connection.execute(_COUNTER.update().values(last=last_id))
    if seal:
        connection.execute(_RECORDING.delete().where(_R.serial <= played))
        connection.execute(_INCIDENTS.update().where(_I.identity.is_not(None)).values(identity=None))
    else:
        connection.execute(_RECORDING.update().where(_R.serial <= played, ~_R.played).values(played=True))


def expire(connection: sa.Connection, before: float) -> int:
    spent = (_I.ended < before) & ~_I.unreported & _I.identity.is_(None)
    pages = (_J.latest < before) & ~sa.exists().where(
        _I.identity.is_not(None), _I.adopted, _I.live_start < before
    )
    return delete_some(connection, _INCIDENTS, spent) + delete_some(connection, _JOURNAL, pages)
