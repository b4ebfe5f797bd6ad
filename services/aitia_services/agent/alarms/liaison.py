"""An alarm agent's dealings with the manager: its reports, its summonses, and the dialogues."""

import asyncio
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

import sqlalchemy as sa
from grpc.aio import AioRpcError

from aitia.argumentation import Reply, Turn
from aitia.incidents.combining import withheld
from aitia.incidents.records import Summons
from aitia_api.v1 import incident_pb2 as pb
from aitia_services.agent.alarms import store
from aitia_services.agent.alarms.agent import AlarmAgent
from aitia_services.agent.alarms.live import first_change
from aitia_services.agent.alarms.player import CALL_SECONDS, LONG_CALL_SECONDS, Player
from aitia_services.runtime import incident_wire as wire
from aitia_services.runtime.alarm_config import Disclosure
from aitia_services.runtime.events import woken
from aitia_services.runtime.leases import Tenure
from aitia_services.runtime.outages import Backoff

if TYPE_CHECKING:
    from aitia_api.v1.incident_pb2_grpc import ConveningServiceAsyncStub


_RETRY_SECONDS = 1.0
_AFRESH_SECONDS = 10.0
_CASE_WINDOWS = 6  # no case stays open for longer


class Liaison:
    def __init__(self, agent: AlarmAgent, manager: "ConveningServiceAsyncStub", disclose: Disclosure):
        self.agent, self.disclose = agent, disclose
        self.player = Player(agent, manager)
        self._manager = manager

    async def begin(self, tenure: Tenure) -> None:
        """With an empty database, keep clear of the ids that the manager holds from an earlier one."""
        if not await self.agent.database.read(store.is_empty):
            return
        last_id = await self._last_id()

        def work(connection: sa.Connection) -> None:
            tenure.check(connection)
            store.begin(connection, first_change(last_id), last_id)

        await self.agent.database.write(work)

    async def _last_id(self) -> int:
        request = pb.ReportIncidentsRequest(agent=self.agent.name, afresh=True)
        limit = time.monotonic() + _AFRESH_SECONDS
        while time.monotonic() < limit:
            with suppress(AioRpcError):
                return (await self._manager.ReportIncidents(request, timeout=_AFRESH_SECONDS)).last_number
            await asyncio.sleep(_RETRY_SECONDS / 2)
        return int(time.time())  # alarms cannot wait for the manager, and no count outruns the clock

    async def keep_reporting(self) -> None:
        backoff = Backoff(_RETRY_SECONDS)
        while True:
            await woken(self.agent.to_report)
            try:
                await self._report()
            except AioRpcError as error:
                self.agent.manager_failed("reporting", error)
                self.agent.to_report.set()
                await backoff.wait()
            else:
                backoff.reset()
                self.agent.problems.pop("reporting", None)

    async def keep_summoning(self) -> None:
        """A dialogue that lacked an agent is held again when that one is back, while it can matter."""
        agent = self.agent
        unmet: dict[str, tuple[Summons, Sequence[str], float]] = {}  # with the missing, and when to give up
        while True:
            await woken(agent.summoned, _RETRY_SECONDS if unmet else None)
            for case in list(agent.summonses):
                summons = agent.summonses.pop(case)
                unmet.pop(case, None)
                if (missing := await self._convene(summons, ())) != []:
                    expiry = time.monotonic() + _CASE_WINDOWS * agent.knowledge.settings.window
                    unmet[case] = summons, missing or (), expiry
            absent: list[Sequence[str]] = []
            for case, (summons, awaited, expiry) in list(unmet.items()):
                if awaited in absent or agent.summonses:
                    continue
                missing = await self._convene(summons, awaited)
                if missing == [] or time.monotonic() > expiry:
                    del unmet[case]
                else:
                    unmet[case] = summons, missing or awaited, expiry
                    absent.append(missing or awaited)

    async def answer(self, dialogue: str, turn: Turn) -> Reply:
        """In a replay, the case's id follows that of the replay."""
        replay, _, case = turn.case.rpartition(" ")
        if replay:
            return await self.player.play(
                replay, lambda p: p.seats.answer(p.correlator, dialogue, case, turn, p.now)
            )
        return await self.agent.consult(
            lambda live: live.seats.answer(live.correlator, dialogue, case, turn, time.time())
        )

    async def conclude(self, request: pb.ConcludeRequest) -> pb.ConcludeResponse:
        replay, _, case = request.case_id.rpartition(" ")
        transcript = request.transcript_id
        if replay:
            return await self.player.play(
                replay, lambda p: pb.ConcludeResponse(cited=p.conclude(case, transcript), horizon=p.horizon)
            )
        await self.agent.change(lambda live, now: live.conclude(case, transcript, now))
        return pb.ConcludeResponse(incidents=await self._unreported())

    async def finish(self, request: pb.FinishRequest) -> pb.FinishResponse:
        await self.player.finish(request)
        return pb.FinishResponse(incidents=await self._unreported())

    async def _convene(self, summons: Summons, awaited: Sequence[str]) -> list[str] | None:
        """The agents that were missing; None if the manager was."""
        agent = self.agent
        request = pb.ConveneRequest(
            agent=agent.name,
            summons=wire.put_summons(summons),
            neighbours=agent.knowledge.neighbours,
            awaited=awaited,
        )
        try:
            missing = (await self._manager.Convene(request, timeout=LONG_CALL_SECONDS)).missing[:]
        except AioRpcError as error:
            self.agent.manager_failed("dialogue", error)
            return None
        agent.problems.pop("dialogue", None)
        return missing

    async def _report(self) -> None:
        """New revisions, and which incidents are surprising, as is known only once they are explained."""
        agent = self.agent
        parts = await self._unreported()
        flags = {name: bool(odd) for name, odd in await agent.database.look_up(store.UNTOLD, {})}
        if parts or flags:
            request = pb.ReportIncidentsRequest(agent=agent.name, incidents=parts, surprising=flags)
            await self._manager.ReportIncidents(request, timeout=CALL_SECONDS)
            await agent.write(
                partial(store.mark_reported, [(part.id, part.revision) for part in parts], flags)
            )
            agent.to_report.set()  # there may be more than one call takes

    async def _unreported(self) -> list[pb.Incident]:
        """All that ever tells the manager of an incident."""
        parts = []
        for held in await self.agent.database.read(store.unreported):
            part = wire.put_incident(withheld(held.incident, causes=self.disclose == "causes"))
            part.event, part.other = wire.EVENTS[held.event], held.other
            part.transcript_id, part.recorded = held.transcript, held.recorded
            parts.append(part)
        return parts
