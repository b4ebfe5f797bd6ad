"""The sensitivity service's RPCs. An analysis takes tens of queries, so each runs as long work."""

from typing import Any

from aitia.inference.stop import Stop
from aitia_api.v1 import sensitivity_pb2 as pb
from aitia_services.runtime.access import Role, allow
from aitia_services.runtime.host import Host
from aitia_services.runtime.models import ModelCache, computing
from aitia_services.runtime.rpc import Call
from aitia_services.runtime.workers import Workers


async def start(host: Host) -> None:
    servicer = SensitivityServicer(*computing(host))
    host.router.add(pb.DESCRIPTOR.services_by_name["SensitivityService"], servicer)


class SensitivityServicer:
    def __init__(self, cache: ModelCache, workers: Workers):
        self._cache, self._lane = cache, workers.long

    @allow(Role.READ, Role.AGENT)
    async def _answer(self, request: Any, call: Call) -> Any:
        entry = await self._cache.resolve(request.inquiry.model)

        def work(stop: Stop) -> Any:
            from aitia_services.sensitivity import analyses  # numba, which a process may never need

            inquiry = analyses.inquire(entry, request.inquiry, self._lane.memory, stop)
            return analyses.ANSWERS[type(request)](inquiry, request)

        return await self._lane.run(work)

    Summarize = WeighEvidence = VaryParameters = TuneParameters = RankTests = MeasureSurprise = _answer
