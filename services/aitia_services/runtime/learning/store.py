"""One model's lessons and versions. Each function is a step inside a transaction, or a read.

Rows expire by their number and not by their age, since a lesson holds all that learning needs.
"""

from collections.abc import Iterable
from typing import NamedTuple

import sqlalchemy as sa
from grpc import StatusCode

from aitia_api.v1 import feedback_pb2 as pb
from aitia_services.runtime.database import execute, upsert
from aitia_services.runtime.retention import delete_some
from aitia_services.runtime.rpc import Refusal
from aitia_services.runtime.tables import METADATA

MAX_LESSONS = 20_000  # the newest are kept
BODIES_KEPT = 20
_LISTED = 100

_LESSONS = sa.Table(
    "lessons",
    METADATA,
    sa.Column("key", sa.Text, primary_key=True),
    sa.Column("given", sa.BigInteger, nullable=False, index=True),
    sa.Column("body", sa.LargeBinary),
)
_VERSIONS = sa.Table(
    "model_versions",
    METADATA,
    sa.Column("version", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("origin", sa.Integer, nullable=False),  # the configured version that it was learnt from
    sa.Column("digest", sa.Text, nullable=False),  # of that one's files
    sa.Column("through", sa.BigInteger, nullable=False),  # when its newest lesson was given
    sa.Column("summary", sa.LargeBinary, nullable=False),
    sa.Column("body", sa.LargeBinary),
)
# Every write locks its one row first.
_STATE = sa.Table(
    "model_state",
    METADATA,
    sa.Column("serving", sa.Integer, nullable=False),
    sa.Column("paused", sa.Boolean, nullable=False),
    sa.Column("fresh", sa.Integer, nullable=False),
    sa.Column("turn", sa.BigInteger, nullable=False),
)
_L, _V, _S = _LESSONS.c, _VERSIONS.c, _STATE.c
_ONE_LESSON = sa.select(_L.given, _L.body).where(_L.key == sa.bindparam("key"))
STATE = sa.select(*_S)
_LOCK, _CHANGE = _STATE.update().values(turn=_S.turn).returning(*_S), _STATE.update()


class Lesson(NamedTuple):
    key: str
    given: int  # Unix microseconds, by the manager's clock
    body: bytes | None  # None withdraws it


class State(NamedTuple):
    serving: int  # 0 until the first start
    paused: bool
    fresh: int  # lessons that have changed since the last retraining
    turn: int  # goes up with each version and each rollback


class Stored(NamedTuple):
    version: int
    origin: int
    digest: str
    through: int = 0
    body: bytes | None = None  # None for a model as configured


def _lock(connection: sa.Connection) -> State:
    return State(*execute(connection, _LOCK, {}).fetchall()[0])


def _count(connection: sa.Connection) -> int:
    return connection.scalar(sa.select(sa.func.count()).where(_L.body.is_not(None))) or 0


def put_lessons(connection: sa.Connection, lessons: Iterable[Lesson]) -> None:
    """They may come twice, and in any order."""
    fresh = _lock(connection).fresh
    for lesson in lessons:
        given, body = next(iter(execute(connection, _ONE_LESSON, {"key": lesson.key}).fetchall()), (-1, None))
        if given < lesson.given:
            upsert(connection, _LESSONS, [lesson._asdict()])
            fresh += lesson.body != body
    execute(connection, _CHANGE, {"fresh": fresh})


def lessons(connection: sa.Connection) -> list[tuple[int, bytes]]:
    """Oldest first, each with when it was given."""
    query = sa.select(_L.given, _L.body).where(_L.body.is_not(None)).order_by(_L.given.desc(), _L.key)
    return [(given, body) for given, body in connection.execute(query.limit(MAX_LESSONS))][::-1]


def stored(version: int, connection: sa.Connection) -> Stored | None:
    query = sa.select(_V.version, _V.origin, _V.digest, _V.through, _V.body).where(_V.version == version)
    row = connection.execute(query).first()
    return Stored(*row) if row else None


def begin(digest: str, connection: sa.Connection) -> tuple[int, int]:
    """The configured version, and the serving one. Files that have changed make a new one, which serves."""
    current = stored(_lock(connection).serving, connection)
    if current and current.digest == digest:
        return current.origin, current.version
    reason = "as configured, after a change to its files" if current else "as configured"
    number = _append(
        connection, pb.ModelVersion(state=pb.MODEL_STATE_RETIRED, reason=reason), Stored(0, 0, digest)
    )
    changes = {"serving": number, "paused": False, "fresh": _count(connection), "turn": _S.turn + 1}
    connection.execute(_STATE.update().values(changes))
    return number, number


def add(before: State, new: Stored, summary: pb.ModelVersion, connection: sa.Connection) -> None:
    """The outcome of a retraining that began in the state `before`. With a `body`, it serves."""
    if _lock(connection).turn != before.turn:
        raise Refusal(StatusCode.ABORTED, "the model was changed during the retraining; ask again")
    number = _append(connection, summary, new)
    serving = number if new.body else before.serving
    connection.execute(
        _STATE.update().values(serving=serving, fresh=_S.fresh - before.fresh, turn=_S.turn + 1)
    )
    kept = sa.select(_V.version).where(_V.body.is_not(None)).order_by(_V.version.desc()).limit(BODIES_KEPT)
    spent = _V.body.is_not(None) & _V.version.not_in(connection.scalars(kept).all())
    connection.execute(_VERSIONS.update().where(spent).values(body=None))


def expire(connection: sa.Connection, before: float) -> int:
    """The oldest lessons, and the versions that are neither listed nor of use for a rollback."""
    oldest = connection.scalar(sa.select(_L.given).order_by(_L.given.desc()).offset(MAX_LESSONS - 1).limit(1))
    newest = connection.scalar(sa.select(sa.func.max(_V.version))) or 0
    spent = (_V.version <= newest - _LISTED) & _V.body.is_(None) & (_V.version != _V.origin)
    count = delete_some(connection, _LESSONS, _L.given < (oldest or 0))
    return count + delete_some(connection, _VERSIONS, spent)


def _append(connection: sa.Connection, summary: pb.ModelVersion, new: Stored) -> int:
    """Give a version the next number. Without an origin, it is its own."""
    summary.version = number = (connection.scalar(sa.select(sa.func.max(_V.version))) or 0) + 1
    summary.create_time.GetCurrentTime()
    row = new._replace(version=number, origin=new.origin or number)._asdict()
    connection.execute(_VERSIONS.insert(), row | {"summary": summary.SerializeToString()})
    return number


def earlier(version: int, digest: str, connection: sa.Connection) -> Stored:
    """A version to roll back to; with 0, the one before that which serves."""
    serving = connection.scalar(sa.select(_S.serving))
    usable = (_V.digest == digest) & (_V.body.is_not(None) | (_V.version == _V.origin))
    numbers = connection.scalars(sa.select(_V.version).where(usable).order_by(_V.version)).all()
    chosen = version or max((number for number in numbers if number < serving), default=0)
    if chosen in numbers and (found := stored(chosen, connection)):
        return found
    if not version:
        reason = f"version {serving} is the earliest that can serve with the present files"
        raise Refusal(StatusCode.FAILED_PRECONDITION, reason)
    raise Refusal(
        StatusCode.FAILED_PRECONDITION,
        f"version {version} cannot serve; choose from {', '.join(map(str, numbers))}",
    )


def roll_back(version: int, connection: sa.Connection) -> None:
    connection.execute(_STATE.update().values(serving=version, paused=True, turn=_S.turn + 1))


def resume(connection: sa.Connection) -> None:
    connection.execute(_STATE.update().values(paused=False))


def history(connection: sa.Connection) -> pb.ModelHistory:
    state = State(*connection.execute(STATE).one())
    newest = sa.select(_V.version).order_by(_V.version.desc()).limit(_LISTED - 1)
    listed = _V.version.in_([state.serving, *connection.scalars(newest)])
    summaries = connection.scalars(sa.select(_V.summary).where(listed).order_by(_V.version.desc()))
    model = pb.ModelHistory(serving=state.serving, paused=state.paused, fresh_verdicts=state.fresh)
    for summary in map(pb.ModelVersion.FromString, summaries):
        if summary.version == state.serving:
            summary.state = pb.MODEL_STATE_SERVING
        model.versions.append(summary)
    return model
