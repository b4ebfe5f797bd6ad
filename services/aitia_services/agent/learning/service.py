"""`LearningService`."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from grpc import StatusCode

from aitia.errors import AitiaError, InputError
from aitia_api.v1 import feedback_pb2 as pb
from aitia_services.runtime.access import Role, allow
from aitia_services.runtime.learning.steward import Steward
from aitia_services.runtime.learning.store import Lesson
from aitia_services.runtime.rpc import Call, Refusal

_STUDIED_AT_ONCE = 20  # few enough that a storm's incidents fit in memory, and alarms do not wait

log = logging.getLogger(__name__)


class Learner(Protocol):
    steward: Steward[Any]

    async def study(self, lessons: Sequence[pb.Lesson]) -> list[bytes | None]:
        """All that the model needs of each verdict, if anything, since findings and alarms expire."""

    async def knows(self, fault: str) -> bool: ...


async def _studied(learner: Learner, lessons: Sequence[pb.Lesson]) -> list[bytes | None]:
    """An outage makes the manager try again. A lesson that is itself at fault must not hold up the rest."""
    try:
        return await learner.study(lessons)
    except Exception as error:
        if isinstance(error, AitiaError | OSError | MemoryError) and not isinstance(error, InputError):
            raise
        if len(lessons) > 1:
            return [body for lesson in lessons for body in await _studied(learner, [lesson])]
        trace = None if isinstance(error, InputError) else error
        log.error("nothing is learnt from the verdict on %r: %s", lessons[0].id, error, exc_info=trace)
        return [None]


class LearningServicer:
    def __init__(self, learners: Mapping[str, Learner]):
        self._learners = learners

    def _learner(self, name: str) -> Learner:
        if name not in self._learners:
            raise Refusal(StatusCode.NOT_FOUND, f"no agent of {name[:100]!r} runs at this address")
        return self._learners[name]

    @allow(Role.MANAGER)
    async def Teach(self, request: pb.TeachRequest, call: Call) -> pb.TeachResponse:
        learner = self._learner(request.agent)
        bodies = []
        for first in range(0, len(request.lessons), _STUDIED_AT_ONCE):
            bodies += await _studied(learner, request.lessons[first : first + _STUDIED_AT_ONCE])
        studied = zip(request.lessons, bodies, strict=True)
        await learner.steward.take([Lesson(it.key, it.update_time.ToMicroseconds(), b) for it, b in studied])
        return pb.TeachResponse()

    @allow(Role.MANAGER)
    async def FindFault(self, request: pb.FindFaultRequest, call: Call) -> pb.FindFaultResponse:
        return pb.FindFaultResponse(known=await self._learner(request.agent).knows(request.fault))

    @allow(Role.MANAGER)
    async def DescribeVersions(
        self, request: pb.DescribeVersionsRequest, call: Call
    ) -> pb.DescribeVersionsResponse:
        return pb.DescribeVersionsResponse(model=await self._learner(request.agent).steward.history())

    @allow(Role.MANAGER)
    async def Retrain(self, request: pb.RetrainRequest, call: Call) -> pb.RetrainResponse:
        steward = self._learner(request.agent).steward
        return pb.RetrainResponse(result=await steward.retrain(), model=await steward.history())

    @allow(Role.MANAGER)
    async def RollBack(self, request: pb.RollBackRequest, call: Call) -> pb.RollBackResponse:
        steward = self._learner(request.agent).steward
        await steward.roll_back(request.version)
        return pb.RollBackResponse(model=await steward.history())
