"""Replaying the agents' recorded alarms in step, so that each dialogue finds all of them at the same moment.

Each agent names its horizon, before which it will summon nobody. The one with the earliest plays on, as far
as the next horizon. The manager learns those times, and nothing of the alarms.
"""

import asyncio
import secrets
import time
from collections.abc import Sequence
from math import inf, nextafter

from aitia_api.v1 import incident_pb2 as pb
from aitia_services.coalition.incidents.convening import Members
from aitia_services.coalition.incidents.folding import checked
from aitia_services.coalition.incidents.store import IncidentStore

_STEP_SECONDS = 60.0
_ASSEMBLY_SECONDS = 2.0


class Conductor:
    def __init__(self, members: Members, store: IncidentStore):
        self._members, self._store = members, store
        self._stage = asyncio.Lock()
        self._ended = 0
        self._last: tuple[set[str], set[str]] = set(), set()  # the invited, and the missing

    async def conduct(self, request: pb.ConductReplayRequest) -> set[str]:
        """Returns the agents that were missing.

        A replay serves all who ask before it ends. An agent whose newest alarms it did not hold asks again.
        """
        if request.roll_call:
            return set(request.neighbours) - await self._members.present(request.neighbours)
        if request.awaited and not await self._members.present(request.awaited):
            return set(request.awaited)
        ended = self._ended
        async with self._stage:
            if self._ended == ended or not self._last[0].issuperset([request.agent, *request.neighbours]):
                invited = self._members.invited(request.agent, *request.neighbours)
                self._last = invited, await _Replay(self._members, self._store, invited).run()
                self._ended += 1
            return self._last[1]


class _Replay:
    def __init__(self, members: Members, store: IncidentStore, invited: set[str]):
        self._members, self._store, self._invited = members, store, invited
        self._id = secrets.token_hex(8)
        self._horizons: dict[str, float] = {}  # of the agents that are still in it
        self._cited: dict[str, pb.Transcript] = {}

    async def run(self) -> set[str]:
        horizons = self._horizons
        begun = await self._step(await self._assemble(), -inf, begin=True)
        if periods := sorted({start for answer in begun.values() for start in answer.periods}):
            await self._step(set(horizons), -inf, periods=periods)
        while horizons and min(horizons.values()) < inf:
            name = min(sorted(horizons), key=horizons.__getitem__)
            # What is due at one moment goes by name, and all of one agent's summonses come before the next's.
            limits = [
                at if name < other else nextafter(at, -inf) for other, at in horizons.items() if other != name
            ]
            answer = (await self._step({name}, min(limits, default=inf))).get(name)
            while answer and answer.HasField("summons"):
                await self._convene(name, answer)
                answer = (await self._step(horizons.keys() & {name}, -inf)).get(name)
        await self._store.keep(self._cited.values())
        missing = self._invited - horizons.keys()
        # All forget together, or a later replay would take a domain that has forgotten for a silent one.
        spent = any(answer.full for answer in begun.values()) or all(a.idle for a in begun.values())
        return self._invited - await self._finish(missing, seal=spent and not missing)

    async def _assemble(self) -> set[str]:
        """Agents that start together are ready one by one, and a replay without one must be done again."""
        limit = time.monotonic() + _ASSEMBLY_SECONDS
        present = await self._members.present(self._invited)
        while present != self._invited and time.monotonic() < limit:
            await asyncio.sleep(_ASSEMBLY_SECONDS / 10)
            present |= await self._members.present(self._invited - present)
        return present

    async def _step(
        self,
        names: set[str],
        until: float,
        *,
        begin: bool = False,
        listen: bool = False,
        periods: Sequence[float] = (),
    ) -> dict[str, pb.StepResponse]:
        answers = await self._members.each(
            names,
            lambda name, stub: stub.Step(
                pb.StepRequest(
                    agent=name, replay_id=self._id, begin=begin, until=until, listen=listen, periods=periods
                ),
                timeout=_STEP_SECONDS,
            ),
        )
        self._note(names, {name: answer.horizon for name, answer in answers.items()})
        return answers

    def _note(self, asked: set[str], horizons: dict[str, float]) -> None:
        for name in asked - horizons.keys():
            self._horizons.pop(name, None)
        self._horizons |= horizons

    async def _convene(self, summoner: str, answer: pb.StepResponse) -> None:
        await self._step(self._horizons.keys() - {summoner}, answer.horizon, listen=True)
        case, present = f"{self._id} {answer.summons.case_id}", set(self._horizons)
        transcript, requests = await self._members.argue(case, answer.summons.subject, self._invited, present)
        answers = await self._members.conclude(requests)
        self._note(present, {name: answer.horizon for name, answer in answers.items()})
        if transcript.id and any(answer.cited for answer in answers.values()):
            self._cited[transcript.id] = transcript

    async def _finish(self, missing: set[str], seal: bool) -> set[str]:
        async with self._store.gathering:
            answers = await self._members.each(
                self._horizons,
                lambda name, stub: stub.Finish(
                    pb.FinishRequest(agent=name, replay_id=self._id, missing=sorted(missing), seal=seal),
                    timeout=_STEP_SECONDS,
                ),
            )
            await self._store.add([p for name, a in answers.items() for p in checked(name, a.incidents)])
        return set(answers)
