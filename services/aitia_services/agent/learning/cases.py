"""The versions of a case-based agent's model."""

import asyncio
import hashlib
from collections.abc import Sequence
from typing import cast

from msgspec.msgpack import decode, encode

from aitia.argumentation import CaseAgent
from aitia.argumentation.evidence import canonical
from aitia.argumentation.translation import Translator
from aitia.files import read_bytes
from aitia.formats import native
from aitia.learning import refitting
from aitia.models import BayesianNetwork
from aitia_api.v1 import feedback_pb2 as pb
from aitia_services.agent.domain import Domain
from aitia_services.agent.loading import with_model
from aitia_services.runtime.config import AgentConfig
from aitia_services.runtime.host import Host
from aitia_services.runtime.learning.steward import Candidate


class CaseLearner:
    kind = "cases"

    def __init__(self, host: Host, domain: Domain):
        self._domain, self._first = domain, domain.agent
        self._entry = cast(AgentConfig, host.config.content.agents[self._first.name])
        file = read_bytes(host.config.resolve(self._entry.model))
        self.digest = hashlib.sha256(file + self._first.cause.name.encode()).hexdigest()
        self.steward = host.steward(domain.store.database, self._first.name, self)

    async def study(self, lessons: Sequence[pb.Lesson]) -> list[bytes | None]:
        translator = await self._domain.alignments.current()
        return [None if lesson.no_cause else await self._example(lesson, translator) for lesson in lessons]

    async def knows(self, fault: str) -> bool:
        return False

    async def propose(self, lessons: Sequence[bytes], serving: bytes | None, unseen: int) -> Candidate:
        def work() -> Candidate:
            examples, first = [decode(lesson, type=refitting.Example) for lesson in lessons], self._first
            revision = refitting.revise(first.model, first.cause.name, examples, self._model(serving), unseen)
            return Candidate.of(revision, native.write)

        return await asyncio.to_thread(work)

    def build(self, body: bytes | None) -> CaseAgent:
        if body is None:
            return self._first
        agent = with_model(self._first.name, self._entry, self._model(body))
        self._domain.warm_up(agent)
        return agent

    async def adopt(self, model: CaseAgent, version: int) -> None:
        await self._domain.serve(model, version)

    async def _example(self, lesson: pb.Lesson, translator: Translator) -> bytes | None:
        cause, variable = self._first.cause.name, translator.own(lesson.variable) or lesson.variable
        if canonical(variable) != canonical(cause):
            return None
        own, _ = (await self._domain.store.reports(lesson.id)).findings()
        known = own | translator.readings(lesson.evidence)
        readings = {name: known[name] for name in sorted(known) if name in self._first.findings}
        example = refitting.Example(readings, translator.own_state(cause, lesson.cause))
        return encode(example) if readings else None

    def _model(self, body: bytes | None) -> BayesianNetwork:
        return cast(BayesianNetwork, native.read(body)) if body else self._first.model
