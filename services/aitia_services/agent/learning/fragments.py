"""The versions of an alarm agent's probabilities."""

import asyncio
from collections.abc import Sequence
from functools import partial

import sqlalchemy as sa
from msgspec.msgpack import decode, encode

from aitia.fragments.network import Network
from aitia.fragments.world import WINDOW
from aitia.incidents import feedback
from aitia.incidents.feedback import Label, Probabilities, Score
from aitia.incidents.records import Incident
from aitia.learning.revision import MIN_HELD_OUT, Marks, TooFewCases
from aitia.topology.resources import label_of
from aitia_api.v1 import feedback_pb2 as pb
from aitia_services.agent.alarms import store
from aitia_services.agent.alarms.agent import AlarmAgent
from aitia_services.agent.alarms.knowledge import Learnt
from aitia_services.agent.alarms.live import Live
from aitia_services.runtime.host import Host
from aitia_services.runtime.incident_wire import fault_alias
from aitia_services.runtime.learning.steward import Candidate


class FragmentLearner:
    kind = "fragments"

    def __init__(self, host: Host, agent: AlarmAgent):
        self._agent = agent
        self._faults: dict[str, Label] = {}  # by alias
        self._listed = ""  # the version of the knowledge that they are of
        self.steward = host.steward(agent.database, agent.name, self)

    @property
    def digest(self) -> str:
        """Probabilities go by the names in the fragments, so they outlive a change of topology."""
        return self._agent.knowledge.fragments_version

    @property
    def causes(self) -> list[str]:
        return [name for name, kind in self._agent.knowledge.library.kinds.items() if kind == "fault"]

    async def study(self, lessons: Sequence[pb.Lesson]) -> list[bytes | None]:
        scenes = await self._agent.database.read(partial(_scenes, [lesson.id for lesson in lessons]))
        truths = [await self._truth(lesson) if lesson.id in scenes else None for lesson in lessons]

        def work(live: Live) -> list[bytes | None]:
            def made(name: str, truth: Label) -> bytes:
                incident, nearby = scenes[name]
                return encode(feedback.lesson_of(live.correlator, incident, truth, nearby))

            return [truth and made(lesson.id, truth) for lesson, truth in zip(lessons, truths, strict=True)]

        return await self._agent.consult(work) if scenes else [None] * len(lessons)

    async def knows(self, fault: str) -> bool:
        return await self._fault(fault) is not None

    async def propose(self, lessons: Sequence[bytes], serving: bytes | None, unseen: int) -> Candidate:
        if unseen < MIN_HELD_OUT:
            raise TooFewCases(MIN_HELD_OUT, unseen)
        tutor = await self._agent.consult(lambda live: feedback.Tutor(live.correlator))
        taught = (decode(lesson, type=feedback.Lesson) for lesson in lessons)
        found = await asyncio.to_thread(tutor.propose, taught, self.build(serving))
        if found.score.lessons < MIN_HELD_OUT:  # a cause that could raise none of its alarms teaches nothing
            raise TooFewCases(MIN_HELD_OUT, found.score.lessons)
        body = encode(found.candidate) if found.passed else None
        return Candidate(body, _marks(found.score), _marks(found.serving))

    def build(self, body: bytes | None) -> Probabilities:
        return decode(body, type=Probabilities) if body else Probabilities()

    async def adopt(self, model: Probabilities, version: int) -> None:
        self._agent.knowledge.shelf.serving = Learnt(version, model)

    async def _truth(self, lesson: pb.Lesson) -> Label:
        if lesson.no_cause or lesson.as_diagnosed:
            return feedback.NO_FAULT if lesson.no_cause else feedback.CONFIRMED
        return await self._fault(lesson.fault) or feedback.ELSEWHERE

    async def _fault(self, alias: str) -> Label | None:
        live = self._agent.require_live()
        if self._listed != live.knowledge.version:
            self._faults = await asyncio.to_thread(_by_alias, live.correlator.reasoner.network)
            self._listed = live.knowledge.version
        return self._faults.get(alias)


def _scenes(names: Sequence[str], connection: sa.Connection) -> dict[str, tuple[Incident, list[Incident]]]:
    """Each incident that is still stored, with those around it."""
    incidents = [held.incident for name in names if (held := store.get(name, connection))]
    return {it.id: (it, store.begun_before(it.start + WINDOW, connection)) for it in incidents}


def _by_alias(network: Network) -> dict[str, Label]:
    faults = {(key[0], key[1]) for key in network.keys if network.library.kinds.get(key[0]) == "fault"}
    return {
        fault_alias(cause, name): (cause, resource)
        for cause, resource in sorted(faults)
        for name in (resource, label_of(resource))
    }


def _marks(score: Score) -> Marks:
    return Marks(score.lessons, 1 - score.right / score.lessons, score.surprise / score.lessons)
