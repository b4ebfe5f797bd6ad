"""An alarm agent's part in replays: asking the manager for one, and taking each step that it orders."""

import asyncio
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, TypeVar

import sqlalchemy as sa
from grpc import StatusCode
from grpc.aio import AioRpcError

from aitia_api.v1 import incident_pb2 as pb
from aitia_services.agent.alarms import store
from aitia_services.agent.alarms.agent import AlarmAgent
from aitia_services.agent.alarms.hindsight import Periods
from aitia_services.agent.alarms.live import Live
from aitia_services.agent.alarms.recording import Playback
from aitia_services.runtime import incident_wire as wire
from aitia_services.runtime.events import woken
from aitia_services.runtime.rpc import Refusal
from aitia_services.runtime.threads import Threads

if TYPE_CHECKING:
    from aitia_api.v1.incident_pb2_grpc import ConveningServiceAsyncStub


_Result = TypeVar("_Result")

CALL_SECONDS = 60.0
LONG_CALL_SECONDS = 3600.0
_RETRY_SECONDS = 1.0
_QUIET_SECONDS = 1.0  # a replay waits this long for the rest of an export, in all domains,
_RESTLESS_SECONDS = 5.0  # and no longer than this, or a few times what the last one took
_IDLE_SECONDS = 86_400.0


class Player:
    def __init__(self, agent: AlarmAgent, manager: "ConveningServiceAsyncStub"):
        self.agent, self._manager = agent, manager
        self._thread = Threads(f"replay-{agent.name}")
        self._playback: Playback | None = None
        self._stepped = 0.0  # when the manager last moved the playback on
        self._lacking: Sequence[str] = ()  # the agents that the last replay went without
        self._seen = 0  # the takes that it held

    @property
    def pending(self) -> bool:
        return bool(self.agent.backlog.records and self.agent.backlog.unplayed)

    async def close(self) -> None:
        await self._thread.close()

    async def keep_reconsidering(self) -> None:
        """What became final without a neighbour's view is replayed once all the neighbours are there."""
        agent = self.agent
        request = pb.ConductReplayRequest(agent=agent.name, roll_call=True)
        while True:
            await asyncio.sleep(_RETRY_SECONDS)
            if agent.live and agent.live.hindsight.doubted:
                request.neighbours[:] = agent.knowledge.neighbours
                with suppress(AioRpcError, Refusal):
                    if not (await self._manager.ConductReplay(request, timeout=CALL_SECONDS)).missing:
                        await agent.change(Live.reconsider)

    async def keep_replaying(self) -> None:
        agent, took, owed = self.agent, 0.0, False
        self._lacking, self._seen = (), -1
        while True:
            if not (owed or self.pending):
                await woken(agent.recorded, _IDLE_SECONDS / 24)
                if not (self.pending or (agent.backlog.takes and self._idle)):
                    continue
            await self._settle(max(_RESTLESS_SECONDS, 4 * took))
            if not (owed or self.pending or self._idle):
                continue  # another agent's replay has done it
            awaited = self._lacking if self._seen == agent.backlog.takes else ()
            request = pb.ConductReplayRequest(
                agent=agent.name, neighbours=agent.knowledge.neighbours, awaited=awaited
            )
            began = time.monotonic()
            try:
                self._lacking = (
                    await self._manager.ConductReplay(request, timeout=LONG_CALL_SECONDS)
                ).missing[:]
                agent.problems.pop("replay", None)
                took, owed = time.monotonic() - began, bool(self._lacking)
            except AioRpcError as error:
                agent.manager_failed("replay", error)
                self._lacking, owed = (), True
            if owed:
                await asyncio.sleep(_RETRY_SECONDS)

    async def play(self, name: str, work: Callable[[Playback], _Result]) -> _Result:
        if self._playback is None or self._playback.name != name:
            raise Refusal(StatusCode.NOT_FOUND, "the agent has restarted, or begun another replay")
        self._stepped = time.monotonic()
        return await self._thread.run(work, self._playback)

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
                return pb.StepResponse(horizon=playback.now, summons=wire.put_summons(summons))
            return pb.StepResponse(horizon=playback.horizon)

        return await self.play(request.replay_id, step)

    async def finish(self, request: pb.FinishRequest) -> None:
        agent = self.agent
        periods = await self.play(request.replay_id, lambda playback: playback.periods)
        if periods.starts:
            await agent.write(partial(store.adopt, since=periods.earliest, covers=periods.covers))
        earlier, last_id = await agent.database.read(store.replayed)
        outcome, serial = await self.play(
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
            # The clock that stamped the last alarms may have been ahead of this one.
            await asyncio.sleep(max(min(quiet, _QUIET_SECONDS), _QUIET_SECONDS / 10))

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
        await self.play(name, lambda playback: playback.borrow(periods, journal, windows))
