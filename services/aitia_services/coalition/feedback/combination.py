"""The versions of the manager's combination, which holds its trust in the agents with a model."""

import asyncio
import hashlib
from collections.abc import Mapping, Sequence

from msgspec.msgpack import decode, encode
from msgspec.structs import replace

from aitia.argumentation import Settings, fusion, record
from aitia.argumentation.spelling import unified
from aitia.errors import InputError
from aitia_api.v1.argumentation_pb2 import Reply
from aitia_api.v1.diagnosis_pb2 import Cause
from aitia_services.runtime import wire
from aitia_services.runtime.database import Database
from aitia_services.runtime.host import Host
from aitia_services.runtime.learning.steward import Candidate

_REMEMBERED = 3000  # so that an agent that has been mended can earn its trust back


def lesson_of(last: Sequence[Reply], evidence: Mapping[str, str], truth: Cause) -> bytes | None:
    """From each agent's last argument in a stored transcript, so that a diagnosis costs nothing more."""
    arguments = unified([argument for reply in last if (argument := wire.get_reply(reply).argument)])
    try:
        return encode(
            record.confirm(fusion.testimonies(arguments, dict(evidence)), truth.cause, truth.variable)
        )
    except InputError:
        return None  # no agent's belief covers the cause


class Combination:
    kind = "combination"

    def __init__(self, host: Host, database: Database):
        self._first = host.config.content.dialogue.settings()
        self._serving = self._first, 0
        # The other settings do not enter what is learnt.
        self.digest = hashlib.sha256(
            encode((self._first.combination, self._first.trust), order="sorted")
        ).hexdigest()
        self.steward = host.steward(database, "", self)

    async def current(self) -> tuple[Settings, int]:
        await self.steward.ready()
        return self._serving

    async def propose(self, lessons: Sequence[bytes], serving: bytes | None, unseen: int) -> Candidate:
        def work() -> Candidate:
            cases = [decode(lesson, type=record.Confirmed) for lesson in lessons[-_REMEMBERED:]]
            revision = record.revise(cases, self.build(serving).combination, self._first, unseen)
            return Candidate.of(revision, record.dumps)

        return await asyncio.to_thread(work)

    def build(self, body: bytes | None) -> Settings:
        return replace(self._first, combination=record.loads(body)) if body else self._first

    async def adopt(self, model: Settings, version: int) -> None:
        self._serving = model, version
