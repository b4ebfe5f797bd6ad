"""Findings from Kafka: stored with their offsets, and then put to the coalition through the outbox."""

import asyncio
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

import sqlalchemy as sa
from grpc import StatusCode
from grpc.aio import AioRpcError

from aitia.errors import AitiaError, InputError
from aitia_api.channels import explain
from aitia_api.v1.agent_pb2 import Report
from aitia_services.agent import records
from aitia_services.agent.domain import Domain
from aitia_services.runtime import tracing
from aitia_services.runtime.database import Database
from aitia_services.runtime.kafka.consumer import Fence, Record
from aitia_services.runtime.outbox import Message, Outbox, Refused

if TYPE_CHECKING:
    from aitia_api.v1.coalition_pb2_grpc import CoalitionServiceAsyncStub

_CASES = "cases"
_CASES_AT_ONCE = 16
_CALL_SECONDS = 60
_ABOUT_THE_CASE = (StatusCode.INVALID_ARGUMENT, StatusCode.FAILED_PRECONDITION, StatusCode.INTERNAL)


class Intake:
    def __init__(
        self,
        domain: Domain,
        database: Database,
        outbox: Outbox,
        coalition: "CoalitionServiceAsyncStub",
        registered: asyncio.Event,
    ):
        self._registered = registered
        self._domain = domain
        self._database = database
        self._outbox = outbox
        self._coalition = coalition
        self._clocks: dict[int, float] = {}
        outbox.route(_CASES, self._open, _CASES_AT_ONCE)

    async def handle(self, batch: Sequence[Record], fence: Fence) -> None:
        accepted: list[tuple[Report, float]] = []
        rejected: list[tuple[Record, str]] = []
        traces: dict[str, dict[str, str]] = {}
        for record in batch:
            with tracing.span("findings", "CONSUMER", record.headers.items()):
                for report in self._read(record, rejected):
                    accepted.append((report, self._time(record)))
                    traces[report.case_id] = dict(tracing.headers())

        def store(connection: sa.Connection) -> None:
            fence(connection, rejected)
            self._domain.store.insert(connection, accepted)
            for case, trace in traces.items():
                self._outbox.add(connection, _CASES, case, b"", trace)

        await self._database.write(store)
        self._domain.count([report for report, _ in accepted])

    def _read(self, record: Record, rejected: list[tuple[Record, str]]) -> list[Report]:
        try:
            items = records.CONTENTS.items(record)
        except InputError as error:
            rejected.append((record, error.reason))
            return []
        valid = []
        for number, item in enumerate(items, 1):
            try:
                reports = records.reports(item, record)
                for report in reports:
                    self._domain.check(report)
                valid += reports
            except InputError as error:
                rejected.append(
                    (record, f"item {number}: {error.reason}" if len(items) > 1 else error.reason)
                )
        return valid

    def _time(self, record: Record) -> float:
        """Kafka stamps by the millisecond, yet of two readings in a partition the later one must win."""
        stamp = max(min(record.time, time.time()), self._clocks.get(record.partition, 0) + 1e-6)
        self._clocks[record.partition] = stamp
        return stamp

    async def _open(self, message: Message) -> None:
        await self._registered.wait()  # or the case would be concluded without the agent that opens it
        request = await self._domain.opening(message.key)
        try:
            with tracing.span("open the case", parent=message.headers.items(), case=message.key):
                await self._coalition.Diagnose(request, timeout=_CALL_SECONDS)
        except AioRpcError as error:
            kind = Refused if error.code() in _ABOUT_THE_CASE else AitiaError
            raise kind(f"the coalition manager gave no diagnosis ({explain(error)})") from None
