"""An alarm agent's dealings with the manager: its reports, its summonses, and its part in replays."""

import asyncio
import logging
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, TypeVar

import sqlalchemy as sa
from grpc import StatusCode
from grpc.aio import AioRpcError

from aitia.argumentation import Reply, Turn
from aitia.incidents.combining import withheld
from aitia.incidents.records import Summons
from aitia_api.channels import explain
from aitia_api.v1 import incident_pb2 as pb
from aitia_services.agent.alarms import store
from aitia_services.agent.alarms.agent import AlarmAgent
from aitia_services.agent.alarms.hindsight import Periods
from aitia_services.agent.alarms.live import Live, first_change
from aitia_services.agent.alarms.recording import Playback
from aitia_services.runtime import incident_wire as wire
from aitia_services.runtime import logs
from aitia_services.runtime.alarm_config import Disclosure
from aitia_services.runtime.events import woken
from aitia_services.runtime.leases import Tenure
from aitia_services.runtime.outages import Backoff
from aitia_services.runtime.rpc import Refusal
from aitia_services.runtime.threads import Threads

if TYPE_CHECKING:
    from aitia_api.v1.incident_pb2_grpc import ConveningServiceAsyncStub

_Result = TypeVar("_Result")

_CALL_SECONDS = 60.0
_LONG_CALL_SECONDS = 3600.0
_RETRY_SECONDS = 1.0
_QUIET_SECONDS = 1.0  # a replay waits this long for the rest of an export, in all domains,
_RESTLESS_SECONDS = 5.0  # and no longer than this, or a few times what the last one took
_IDLE_SECONDS = 86_400.0
_AFRESH_SECONDS = 10.0
_CASE_WINDOWS = 6  # no case stays open for longer

log = logging.getLogger(__name__)


class Liaison:
    def __init__(self, agent: AlarmAgent, manager: "ConveningServiceAsyncStub", disclose: Disclosure):
        self.agent, self.disclose = agent, disclose
        self._manager = manager
        self._thread = Threads(f"replay-{agent.name}")
        self._playback: Playback | None = None
        self._stepped = 0.0  # when the manager last moved the playback on
        self._lacking: Sequence[str] = ()  # the agents that the last replay went without
        self._seen = 0  # the takes that it held

    @property
    def replay_pending(self) -> bool:
        return bool(self.agent.backlog.records and self.agent.backlog.unplayed)

    async def close(self) -> None:
        await self._thread.close()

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

    async def keep_reconsidering(self) -> None:
        """What became final without a neighbour's view is replayed once all the neighbours are there."""
        agent = self.agent
        request = pb.ConductReplayRequest(agent=agent.name, roll_call=True)
        while True:
            await asyncio.sleep(_RETRY_SECONDS)
            if agent.live and agent.live.hindsight.doubted:
                request.neighbours[:] = agent.knowledge.neighbours
                with suppress(AioRpcError, Refusal):
                    if not (await self._manager.ConductReplay(request, timeout=_CALL_SECONDS)).missing:
                        await agent.change(Live.reconsider)

    async def keep_reporting(self) -> None:
        backoff = Backoff(_RETRY_SECONDS)
        while True:
            await woken(self.agent.to_report)
            try:
                await self._report()
            except AioRpcError as error:
                self._failed("reporting", error)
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

    async def keep_replaying(self) -> None:
        agent, took, owed = self.agent, 0.0, False
        self._lacking, self._seen = (), -1
        while True:
            if not (owed or self.replay_pending):
                await woken(agent.recorded, _IDLE_SECONDS / 24)
                if not (self.replay_pending or (agent.backlog.takes and self._idle)):
                    continue
            await self._settle(max(_RESTLESS_SECONDS, 4 * took))
            if not (owed or self.replay_pending or self._idle):
                continue  # another agent's replay has done it
            awaited = self._lacking if self._seen == agent.backlog.takes else ()
            request = pb.ConductReplayRequest(
                agent=agent.name, neighbours=agent.knowledge.neighbours, awaited=awaited
            )
            began = time.monotonic()
            try:
                self._lacking = (
                    await self._manager.ConductReplay(request, timeout=_LONG_CALL_SECONDS)
                ).missing[:]
                agent.problems.pop("replay", None)
                took, owed = time.monotonic() - began, bool(self._lacking)
            except AioRpcError as error:
                self._failed("replay", error)
                self._lacking, owed = (), True
            if owed:
                await asyncio.sleep(_RETRY_SECONDS)

    async def answer(self, dialogue: str, turn: Turn) -> Reply:
        """In a replay, the case's id follows that of the replay."""
        replay, _, case = turn.case.rpartition(" ")
        if replay:
            return await self._play(
                replay, lambda p: p.seats.answer(p.correlator, dialogue, case, turn, p.now)
            )
        return await self.agent.consult(
            lambda live: live.seats.answer(live.correlator, dialogue, case, turn, time.time())
        )

    async def conclude(self, request: pb.ConcludeRequest) -> pb.ConcludeResponse:
        replay, _, case = request.case_id.rpartition(" ")
        transcript = request.transcript_id
        if replay:
            return await self._play(
                replay, lambda p: pb.ConcludeResponse(cited=p.conclude(case, transcript), horizon=p.horizon)
            )
        await self.agent.change(lambda live, now: live.conclude(case, transcript, now))
        return pb.ConcludeResponse(incidents=await self._unreported())

    async def step(self, request: pb.StepRequest) -> pb.StepResponse:
        if request.begin:
            return await self._begin(request.replay_id)
        if request.periods:
            await self._borrow(
                request.replay_id, Periods(self.agent.knowledge.settings.window, request.periods)
            )

        def step(playback: Playback) -> pb.StepResponse:
            if request.listen:
                playback.listen(request.until)
            elif summons := playback.play(request.until):
                return pb.StepResponse(horizon=playback.now, summons=_message(summons))
            return pb.StepResponse(horizon=playback.horizon)

        return await self._play(request.replay_id, step)

    async def finish(self, request: pb.FinishRequest) -> pb.FinishResponse:
        agent = self.agent
        periods = await self._play(request.replay_id, lambda playback: playback.periods)
        if periods.starts:
            await agent.write(partial(store.adopt, since=periods.earliest, covers=periods.covers))
        earlier, last_id = await agent.database.read(store.replayed)
        outcome, serial = await self._play(
            request.replay_id, lambda p: (p.outcome(earlier, last_id), p.serial)
        )
        self._playback, self._lacking = None, request.missing[:]

        def work(connection: sa.Connection) -> store.Backlog:
            store.put(connection, outcome.news, outcome.identities)
            store.put_explanations(connection, outcome.briefs)
            store.close_replay(connection, outcome.last_id, 0 if request.missing else serial, request.seal)
            return store.backlog(connection)

        agent.backlog = await agent.write(work)
        if not agent.backlog.takes:
            await agent.consult(lambda live: live.recorded.clear())
        if request.seal:
            await agent.change(lambda live, now: live.follow(()))
        agent.revised()
        return pb.FinishResponse(incidents=await self._unreported())

    @property
    def _idle(self) -> bool:
        return time.time() - self.agent.backlog.received > _IDLE_SECONDS

    async def _settle(self, longest: float) -> None:
        """Wait for a pause in the feed, and for a replay that another agent has asked for."""
        limit = time.monotonic() + longest
        while True:
            quiet = self.agent.backlog.received + _QUIET_SECONDS - time.time()
            playing = self._playback and time.monotonic() - self._stepped < _RESTLESS_SECONDS
            if not playing and (quiet <= 0 or time.monotonic() > limit):
                return
            await asyncio.sleep(max(quiet, _QUIET_SECONDS / 10))

    async def _begin(self, name: str) -> pb.StepResponse:
        agent = self.agent
        earlier = agent.require_live().hindsight.replayed.starts  # whoever named them may be away now
        takes, serial = await agent.database.read(store.recording)
        self._playback = playback = await self._thread.run(Playback, name, agent.knowledge, takes, serial)
        self._stepped, self._seen = time.monotonic(), len(takes)
        idle = self._idle and not await agent.database.read(store.holds_adopted)
        periods = sorted({*earlier, *playback.doubted})
        return pb.StepResponse(horizon=playback.horizon, full=agent.full, idle=idle, periods=periods)

    async def _borrow(self, name: str, periods: Periods) -> None:
        agent = self.agent
        # So that later news prompts a replay.
        await agent.change(lambda live, now: live.follow(periods.starts))
        windows = await agent.consult(lambda live: list(live.lifecycle.windows()))
        journal = await agent.database.read(partial(store.pages_since, periods.earliest))
        await self._play(name, lambda playback: playback.borrow(periods, journal, windows))

    async def _play(self, name: str, work: Callable[[Playback], _Result]) -> _Result:
        if self._playback is None or self._playback.name != name:
            raise Refusal(StatusCode.NOT_FOUND, "the agent has restarted, or begun another replay")
        self._stepped = time.monotonic()
        return await self._thread.run(work, self._playback)

    async def _convene(self, summons: Summons, awaited: Sequence[str]) -> list[str] | None:
        """The agents that were missing; None if the manager was."""
        agent = self.agent
        request = pb.ConveneRequest(
            agent=agent.name,
            summons=_message(summons),
            neighbours=agent.knowledge.neighbours,
            awaited=awaited,
        )
        try:
            missing = (await self._manager.Convene(request, timeout=_LONG_CALL_SECONDS)).missing[:]
        except AioRpcError as error:
            self._failed("dialogue", error)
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
            await self._manager.ReportIncidents(request, timeout=_CALL_SECONDS)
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

    def _failed(self, part: str, error: AioRpcError) -> None:
        problem = self.agent.problems[part] = f"the coalition manager failed ({explain(error)})"
        logs.seldom(log, (self.agent.name, part), f"agent {self.agent.name}, {part}: {problem}; trying again")


def _message(summons: Summons) -> pb.Summons:
    return pb.Summons(case_id=summons.case, subject=summons.subject)
