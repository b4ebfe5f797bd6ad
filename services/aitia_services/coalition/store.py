"""The manager's tables. Messages are stored as protobuf, beside the columns that are searched."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import sqlalchemy as sa

from aitia.errors import AitiaError
from aitia_api.v1.coalition_pb2 import Agent, DiagnoseRequest
from aitia_api.v1.diagnosis_pb2 import Diagnosis
from aitia_services.runtime import wire
from aitia_services.runtime.database import Database, execute, execute_each, upsert
from aitia_services.runtime.kafka.publication import Publication
from aitia_services.runtime.retention import delete_some

MIGRATIONS = Path(__file__).with_name("migrations")
METADATA = sa.MetaData()

_AGENTS = sa.Table(
    "agents",
    METADATA,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("agent", sa.LargeBinary, nullable=False),
)
# Its one row stays locked until commit, so sequence numbers become visible in order and a watch skips none.
_COUNTER = sa.Table("diagnosis_counter", METADATA, sa.Column("last", sa.BigInteger, nullable=False))
_DIAGNOSES = sa.Table(
    "diagnoses",
    METADATA,
    sa.Column(
        "sequence", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True, autoincrement=False
    ),
    sa.Column("case_id", sa.Text, nullable=False),
    sa.Column("revision", sa.Integer, nullable=False),
    sa.Column("latest", sa.Boolean, nullable=False),
    sa.Column("partial", sa.Boolean, nullable=False),
    sa.Column("created", sa.Double, nullable=False),
    sa.Column("request", sa.LargeBinary, nullable=False),
    sa.Column("summary", sa.LargeBinary, nullable=False),
    sa.Column("transcript", sa.LargeBinary, nullable=False),
    # How many later dialogues came to the same outcome, and when the last one did.
    sa.Column("confirmations", sa.Integer, nullable=False, server_default="0"),
    sa.Column("argued", sa.Double, nullable=False, server_default="0"),
    sa.UniqueConstraint("case_id", "revision", name="one_row_per_revision"),
    sa.Index("diagnoses_by_age", "argued"),
)
# The cases to argue again when an agent is back.
_ABSENCES = sa.Table(
    "absences",
    METADATA,
    sa.Column("case_id", sa.Text, primary_key=True),
    sa.Column("agent", sa.Text, primary_key=True),
    sa.Column("sequence", sa.BigInteger, nullable=False),
    sa.Index("absences_by_agent", "agent", "sequence"),
)
# Every verdict locks its one row first, so two managers cannot both take one for new.
VERDICT_COUNTER = sa.Table("verdict_counter", METADATA, sa.Column("last", sa.BigInteger, nullable=False))
VERDICTS = sa.Table(
    "verdicts",
    METADATA,
    sa.Column("key", sa.Text, primary_key=True),
    sa.Column("id", sa.Text, nullable=False, index=True),
    sa.Column("sequence", sa.BigInteger, nullable=False, index=True),
    sa.Column("holders", sa.Text, nullable=False),  # with spaces between
    sa.Column("body", sa.LargeBinary, nullable=False),
    sa.Column("taught", sa.Text, nullable=False, server_default="[]"),  # JSON: each lesson's agent and key
)
MARKS = sa.Table(
    "marks",
    METADATA,
    sa.Column("key", sa.Text, primary_key=True),
    sa.Column("agent", sa.Text, primary_key=True),
    sa.Column("correlates", sa.Boolean, nullable=False),
    sa.Column("named", sa.Text, nullable=False),
    sa.Column("hit", sa.Boolean, nullable=False),
    sa.Column("truth", sa.Text, nullable=False),
)
# The lessons that agents have yet to get.
DELIVERIES = sa.Table(
    "deliveries",
    METADATA,
    sa.Column("agent", sa.Text, primary_key=True),
    sa.Column("lesson", sa.Text, primary_key=True),
    sa.Column("key", sa.Text, nullable=False, index=True),
    sa.Column("given", sa.BigInteger, nullable=False),
    sa.Column("body", sa.LargeBinary, nullable=False),
)

_D = _DIAGNOSES.c
_NEXT = _COUNTER.update().values(last=_COUNTER.c.last + 1).returning(_COUNTER.c.last)
_INSERT = _DIAGNOSES.insert()
_OF_CASE = _D.case_id == sa.bindparam("case")
_LATEST = sa.select(_D.request, _D.summary, _D.confirmations).where(_OF_CASE, _D.latest)
_NEWEST = sa.select(_D.summary, _D.transcript).where(_OF_CASE, _D.latest)
_REVISION = sa.select(_D.summary, _D.transcript).where(_OF_CASE, _D.revision == sa.bindparam("revision"))
_CHANGE = _DIAGNOSES.update().where(
    _D.sequence == sa.bindparam("read"), _D.latest, _D.confirmations == sa.bindparam("confirmed")
)
_MISS, _FORGIVE = _ABSENCES.insert(), _ABSENCES.delete().where(_ABSENCES.c.case_id == sa.bindparam("case"))
_MISSED = (
    sa.select(_ABSENCES.c.case_id)
    .where(_ABSENCES.c.agent == sa.bindparam("agent"))
    .order_by(_ABSENCES.c.sequence.desc())
    .limit(100)
)
_ALL_AGENTS = sa.select(_AGENTS.c.name, _AGENTS.c.agent)


class Superseded(AitiaError):
    """Another manager concluded a dialogue on the case meanwhile, and may have seen later findings."""


class Stored(NamedTuple):
    request: DiagnoseRequest
    diagnosis: Diagnosis
    confirmations: int
    heard: Mapping[str, int]  # by the last dialogue; it is stored inside the request


def _change(connection: sa.Connection, read: Stored, **values: object) -> None:
    """Compare and set, on the revision that was the latest when the dialogue began."""
    same = {"read": read.diagnosis.sequence, "confirmed": read.confirmations}
    if not execute(connection, _CHANGE, same | values).rowcount:
        raise Superseded


class CoalitionStore:
    def __init__(self, database: Database, diagnoses: Publication, arguments: Publication):
        self.database = database
        self._diagnoses = diagnoses
        self._arguments = arguments

    async def _rows(self, query: sa.Executable) -> list[Any]:
        return await self.database.read(lambda connection: list(connection.execute(query)))

    async def agents(self) -> dict[str, Agent]:
        return {name: Agent.FromString(body) for name, body in await self.database.look_up(_ALL_AGENTS, {})}

    async def put_agent(self, agent: Agent) -> None:
        row = {"name": agent.name, "agent": agent.SerializeToString()}
        await self.database.write(lambda connection: upsert(connection, _AGENTS, [row]))

    async def remove_agent(self, name: str, address: str = "") -> None:
        """Unless it has moved from `address`, where one is given."""

        def work(connection: sa.Connection) -> None:
            named = _AGENTS.c.name == name
            body = connection.scalar(sa.select(_AGENTS.c.agent).where(named).with_for_update())
            if body is not None and address in ("", Agent.FromString(body).address):
                connection.execute(_AGENTS.delete().where(named))

        await self.database.write(work)

    async def add(
        self,
        previous: Stored | None,
        request: DiagnoseRequest,
        summary: Diagnosis,
        transcript: bytes,
        awaited: Collection[str],
    ) -> None:
        """Store and publish the revision after `previous`, and give `summary` its sequence number."""
        case, created = summary.case_id, summary.create_time.ToMicroseconds()

        def work(connection: sa.Connection) -> None:
            summary.sequence = execute(connection, _NEXT, {}).fetchall()[0][0]
            if previous:
                _change(connection, previous, latest=False)
                execute(connection, _FORGIVE, {"case": case})
            elif execute(connection, _LATEST, {"case": case}).fetchall():
                raise Superseded
            row = {
                "sequence": summary.sequence,
                "case_id": case,
                "revision": summary.revision,
                "latest": True,
                "partial": summary.partial,
                "created": created / 1e6,
                "argued": created / 1e6,
                "request": request.SerializeToString(),
                "summary": summary.SerializeToString(),
                "transcript": transcript,
            }
            execute(connection, _INSERT, row)
            rows = [{"case_id": case, "agent": agent, "sequence": summary.sequence} for agent in awaited]
            execute_each(connection, _MISS, rows)
            event = f"{case}/{summary.revision}/{created}"  # a case that has expired starts again at 1
            self._diagnoses.add(connection, case, event, summary)
            if self._arguments.enabled:
                whole = Diagnosis.FromString(summary.SerializeToString() + transcript)
                self._arguments.add(connection, case, event, whole)

        await self.database.write(work)

    async def confirm(self, previous: Stored, now: float) -> None:
        """Note an unchanged outcome, so that a dialogue that began before it cannot replace it."""
        request = DiagnoseRequest(heard=previous.heard)
        request.MergeFrom(previous.request)
        changes = {"confirmations": previous.confirmations + 1, "request": request.SerializeToString()}
        await self.database.write(lambda connection: _change(connection, previous, argued=now, **changes))

    def expire(self, connection: sa.Connection, before: float) -> int:
        """A case keeps all of its revisions while any of them was argued recently."""
        other = _DIAGNOSES.alias("other").c
        recent = sa.exists().where(other.case_id == _D.case_id, other.argued >= before)
        over = (_D.argued < before) & ~recent
        # The latest goes last, or the case could start again at a revision that is still there.
        count = delete_some(connection, _DIAGNOSES, over & ~_D.latest)
        count = count or delete_some(connection, _DIAGNOSES, over)
        orphaned = ~sa.exists().where(_D.sequence == _ABSENCES.c.sequence)
        return count or delete_some(connection, _ABSENCES, orphaned)

    async def latest(self, case: str) -> Stored | None:
        """The newest revision without its transcript, and the request that it answered."""
        for body, summary, confirmations in await self.database.look_up(_LATEST, {"case": case}):
            request = DiagnoseRequest.FromString(body)
            heard = dict(request.heard)
            request.ClearField("heard")
            return Stored(request, Diagnosis.FromString(summary), confirmations, heard)
        return None

    async def get(self, case: str, revision: int = 0) -> Diagnosis | None:
        terms = {"case": case, "revision": revision} if revision else {"case": case}
        for summary, transcript in await self.database.look_up(_REVISION if revision else _NEWEST, terms):
            return Diagnosis.FromString(summary + transcript)  # parsing two messages in a row merges them
        return None

    async def page(self, before: int | None, size: int, partial_only: bool) -> tuple[list[Diagnosis], bool]:
        """Latest revisions, newest first, and whether there are more."""
        query = sa.select(_D.summary).where(_D.latest).order_by(_D.sequence.desc()).limit(size + 1)
        if before is not None:
            query = query.where(_D.sequence < before)
        rows = await self._rows(query.where(_D.partial) if partial_only else query)
        page = wire.fitting([summary for (summary,) in rows[:size]], len)
        return list(map(Diagnosis.FromString, page)), len(rows) > len(page)

    async def after(self, sequence: int) -> list[Diagnosis]:
        """The next few revisions in the order of storing."""
        query = sa.select(_D.summary).where(_D.sequence > sequence).order_by(_D.sequence).limit(100)
        return [Diagnosis.FromString(summary) for (summary,) in await self._rows(query)]

    async def last_sequence(self) -> int:
        return int((await self._rows(sa.select(_COUNTER.c.last)))[0][0])

    async def missed_by(self, agent: str) -> list[str]:
        """The newest few cases that were concluded without an agent."""
        return [case for (case,) in await self.database.look_up(_MISSED, {"agent": agent})]
