"""One running agent: its model, its findings, and the dialogues that it is in."""

import asyncio
import logging
import math
import time
from collections import OrderedDict
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from prometheus_client import CollectorRegistry, Counter

from aitia.argumentation import (
    Absence,
    Act,
    Advocate,
    CaseAgent,
    Observation,
    Readings,
    Reply,
    Turn,
    reconcile,
)
from aitia.errors import AitiaError, TooLarge, unknown
from aitia_api.v1 import agent_pb2
from aitia_api.v1.coalition_pb2 import DiagnoseRequest
from aitia_services.agent.alignments import Alignments
from aitia_services.agent.store import FindingStore
from aitia_services.runtime import wire

# Twice what a manager runs at once. A dialogue that is forgotten early only takes a round longer.
_DIALOGUES_KEPT = 512
# A model that answers faster than this runs on the event loop, as waking a thread costs about as much.
_QUICK_SECONDS = 0.002
_UNEXPLAINED_KEPT = 100_000  # older cases are explained only when someone asks
_FADING = 0.95

log = logging.getLogger(__name__)


class DomainMetrics:
    def __init__(self, registry: CollectorRegistry):
        self.readings = Counter("aitia_readings", "Readings stored.", ["agent"], registry=registry)
        self.unknown = Counter(
            "aitia_unknown_states",
            "Readings whose state the model has never seen.",
            ["agent"],
            registry=registry,
        )


class _Seat(NamedTuple):
    """An agent's place in one dialogue."""

    advocate: Advocate
    version: int  # of the model
    stamp: int  # of the findings


class Domain:
    def __init__(self, agent: CaseAgent, store: FindingStore, alignments: Alignments, metrics: DomainMetrics):
        self._metrics = metrics
        self.agent, self.version = agent, 0
        self.store = store
        self.alignments = alignments
        self.observed = frozenset(agent.observes)
        self._dialogues: OrderedDict[tuple[str, str], _Seat] = OrderedDict()
        self.argued: OrderedDict[str, float] = OrderedDict()  # cases yet to be explained, by their last turn
        self._longest = math.inf  # CPU seconds of the longest recent turn

    def warm_up(self, agent: CaseAgent) -> None:
        """Run a query, so that no kernel is compiled against a case's deadline, and time another."""
        findings = {name: variable.states[0] for name, variable in agent.findings.items()}
        with suppress(TooLarge):
            agent.clash(findings)
            start = time.thread_time()
            agent.clash(dict(list(findings.items())[::2]))
            self._longest = time.thread_time() - start

    async def serve(self, agent: CaseAgent, version: int) -> None:
        """Dialogues that are under way keep the model that they began with."""
        if agent is not self.agent:
            await self.alignments.serve(agent)
        self.agent, self.version = agent, version

    def check(self, report: agent_pb2.Report) -> None:
        wire.check_case_id(report.case_id)
        if strays := set(report.readings) - self.observed:
            raise unknown("variable", min(strays)[:200], self.agent.observes, f"for agent {self.agent.name}")

    def count(self, stored: Sequence[agent_pb2.Report]) -> list[agent_pb2.Receipt]:
        """Add reports to the metrics, and say which of their states the model has never seen."""
        strange = (self.agent.interpret(dict(report.readings))[1] for report in stored)
        receipts = [agent_pb2.Receipt(unknown={n: v for n, v in s.items() if v}) for s in strange]
        self._metrics.readings.labels(self.agent.name).inc(sum(len(report.readings) for report in stored))
        self._metrics.unknown.labels(self.agent.name).inc(sum(len(receipt.unknown) for receipt in receipts))
        return receipts

    async def opening(self, case: str) -> DiagnoseRequest:
        """What to ask of the manager, once findings are stored."""
        name, stamp = self.agent.name, (await self.store.reports(case)).stamp()
        return DiagnoseRequest(case_id=case, initiator=name, heard={name: stamp})

    async def answer(self, dialogue: str, turn: Turn) -> agent_pb2.ArgueResponse:
        seat = self._dialogues.get((dialogue, turn.case)) or await self._join(dialogue, turn.case)
        self.argued[turn.case] = time.monotonic()
        self.argued.move_to_end(turn.case)
        if len(self.argued) > _UNEXPLAINED_KEPT:
            self.argued.popitem(last=False)
        if self._longest < _QUICK_SECONDS:
            reply = self._answer(seat.advocate, turn)
        else:
            reply = await asyncio.to_thread(self._answer, seat.advocate, turn)
        return agent_pb2.ArgueResponse(
            reply=wire.put_reply(reply), model_version=seat.version, findings_stamp=seat.stamp
        )

    async def review(self, case: str, shared: Readings) -> agent_pb2.GetFindingsResponse | None:
        """The operators' view of a case; None if nothing is known of it."""
        found = await self.store.findings(case)
        if found is None and not shared:
            return None
        readings, disputes = found or ({}, ())
        shared = (await self.alignments.current()).readings(shared)
        sources = {self.agent.name: readings, "the coalition": shared}
        _, clashing = reconcile(
            Observation(n, v, source) for source, r in sources.items() for n, v in r.items()
        )
        return agent_pb2.GetFindingsResponse(
            readings=readings,
            disputes=wire.put_disputes(disputes + clashing),
            unknown=self.agent.interpret(readings)[1],
            clash=await asyncio.to_thread(self.agent.clash, {**readings, **shared}),
        )

    async def _join(self, dialogue: str, case: str) -> _Seat:
        # The findings are read once, so any that come later belong to the next revision.
        translator, version = await self.alignments.current(), self.version
        reports = await self.store.reports(case)
        seat = _Seat(translator.join(*reports.findings()), version, reports.stamp())
        if len(self._dialogues) >= _DIALOGUES_KEPT:
            self._dialogues.popitem(last=False)
        return self._dialogues.setdefault((dialogue, case), seat)

    def _answer(self, advocate: Advocate, turn: Turn) -> Reply:
        start = time.thread_time()
        try:
            return advocate.answer(turn)
        except AitiaError as error:
            # The reason may name private variables, so the manager is told only that there was one.
            log.error("agent %s cannot argue case %r: %s", self.agent.name, turn.case, error)
            return Reply(self.agent.name, turn.round, Act.ABSENT, absence=Absence.FAILED)
        finally:
            self._longest = max(time.thread_time() - start, self._longest * _FADING)
