"""An agent's findings, as they were reported."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import sqlalchemy as sa

from aitia.argumentation import Dispute, Observation, reconcile
from aitia_api.v1.agent_pb2 import Report
from aitia_services.runtime.database import Database, execute_each
from aitia_services.runtime.retention import delete_some

MIGRATIONS = Path(__file__).with_name("migrations")
METADATA = sa.MetaData()

_REPORTS = sa.Table(
    "reports",
    METADATA,
    sa.Column("id", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
    sa.Column("agent", sa.Text, nullable=False),
    sa.Column("case_id", sa.Text, nullable=False),
    sa.Column("received", sa.Double, nullable=False),
    sa.Column("report", sa.LargeBinary, nullable=False),
    sa.Index("reports_by_case", "agent", "case_id"),
    sa.Index("reports_by_age", "received"),
)
ALIGNMENTS = sa.Table(
    "alignments",
    METADATA,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("revision", sa.BigInteger, nullable=False),
    sa.Column("alignment", sa.LargeBinary, nullable=False),
)
_INSERT = _REPORTS.insert()
_OF_CASE = sa.select(_REPORTS.c.received, _REPORTS.c.report).where(
    _REPORTS.c.agent == sa.bindparam("agent"), _REPORTS.c.case_id == sa.bindparam("case")
)


class Reports(NamedTuple):
    """All those on one case."""

    rows: Sequence[tuple[float, bytes]]  # each with the time at which it came

    def stamp(self) -> int:
        """It changes with each report. The readings do not enter it, since they could be searched for."""
        times = repr(sorted([received for received, _ in self.rows]))
        return int.from_bytes(hashlib.blake2b(times.encode(), digest_size=8).digest())

    def findings(self) -> tuple[dict[str, str], tuple[Dispute, ...]]:
        reports = [(received, Report.FromString(body)) for received, body in self.rows]
        if len(reports) == 1:
            readings = reports[0][1].readings
            return {name: value for name in readings if (value := readings[name])}, ()
        return reconcile(
            Observation(name, value, report.source, _time(report, received))
            for received, report in reports
            for name, value in report.readings.items()
        )


class FindingStore:
    def __init__(self, database: Database, agent: str):
        self.database = database
        self._agent = agent

    async def add(self, reports: Sequence[Report], now: float) -> None:
        await self.database.write(lambda connection: self.insert(connection, [(r, now) for r in reports]))

    def insert(self, connection: sa.Connection, reports: Sequence[tuple[Report, float]]) -> None:
        """Reports, each with the time at which it came."""
        rows = [
            {"agent": self._agent, "case_id": r.case_id, "received": time, "report": r.SerializeToString()}
            for r, time in reports
        ]
        execute_each(connection, _INSERT, rows)

    def expire(self, connection: sa.Connection, before: float) -> int:
        """A case keeps all of its reports while any of them is recent."""
        old, other = _REPORTS.c, _REPORTS.alias("other").c
        recent = sa.exists().where(
            other.agent == old.agent, other.case_id == old.case_id, other.received >= before
        )
        return delete_some(connection, _REPORTS, (old.received < before) & ~recent)

    async def findings(self, case: str) -> tuple[dict[str, str], tuple[Dispute, ...]] | None:
        """The agreed readings and the disputes, or None if nothing was reported."""
        reports = await self.reports(case)
        return reports.findings() if reports.rows else None

    async def reports(self, case: str) -> Reports:
        return Reports(await self.database.look_up(_OF_CASE, {"agent": self._agent, "case": case}))


def _time(report: Report, received: float) -> float:
    stamp = report.observe_time
    return stamp.seconds + stamp.nanos / 1e9 if report.HasField("observe_time") else received
