"""`FeedbackService`."""

import asyncio
from functools import partial

from google.protobuf.message import Message
from grpc import StatusCode

from aitia.errors import AitiaError, TooLarge, unknown
from aitia_api.v1 import feedback_pb2 as pb
from aitia_services.coalition.feedback import store, topic
from aitia_services.coalition.feedback.combination import Combination
from aitia_services.coalition.feedback.courier import Courier
from aitia_services.coalition.feedback.desk import Desk, visible
from aitia_services.coalition.feedback.http import routes
from aitia_services.coalition.feedback.incidents import Incidents
from aitia_services.coalition.feedback.trust import records
from aitia_services.coalition.registry import Registry
from aitia_services.coalition.store import CoalitionStore
from aitia_services.runtime import wire
from aitia_services.runtime.access import Role, allow
from aitia_services.runtime.audit import MANAGER_LOG, AuditLog
from aitia_services.runtime.database import Database
from aitia_services.runtime.feedback_wire import MAX_VERDICTS
from aitia_services.runtime.host import Host
from aitia_services.runtime.leases import Tenure
from aitia_services.runtime.rpc import Call, Refusal

_ASK_SECONDS = 3.0
_RETRAIN_SECONDS = 3600.0


def start(
    host: Host, cases: CoalitionStore, incidents: Database, registry: Registry, combination: Combination
) -> None:
    database, audit = cases.database, host.router.guard.audit
    courier = Courier(database, registry, host.metrics)
    desk = Desk(database, cases, Incidents(incidents, registry, courier), audit, host.metrics)
    servicer = FeedbackServicer(database, desk, courier, registry, combination, audit)
    host.router.add(pb.DESCRIPTOR.services_by_name["FeedbackService"], servicer)
    host.routes += routes(servicer)
    host.retain(database, store.expire)
    host.jobs += [courier.run, combination.steward.keep_learning]
    if consumer := host.consumer(database, "feedback", "", rejects="feedback_rejects"):

        async def read(tenure: Tenure) -> None:
            await consumer.run(partial(topic.handle, desk), limit=MAX_VERDICTS)

        host.jobs.append(partial(host.lease(database, "feedback").run, read))


class FeedbackServicer:
    def __init__(
        self,
        database: Database,
        desk: Desk,
        courier: Courier,
        registry: Registry,
        combination: Combination,
        audit: AuditLog,
    ):
        self._database, self._desk, self._courier = database, desk, courier
        self._registry, self._combination, self._audit = registry, combination, audit
        self._steward = combination.steward

    @allow(Role.OPERATE)
    async def GiveFeedback(self, request: pb.GiveFeedbackRequest, call: Call) -> pb.GiveFeedbackResponse:
        (outcome,) = await self._desk.give([request.feedback], call.caller)
        if isinstance(outcome, AitiaError):
            raise outcome
        return outcome

    @allow(Role.OPERATE)
    async def GiveFeedbackBatch(
        self, request: pb.GiveFeedbackBatchRequest, call: Call
    ) -> pb.GiveFeedbackBatchResponse:
        if len(request.feedback) > MAX_VERDICTS:
            raise TooLarge(f"more than the limit of {MAX_VERDICTS:,} verdicts in one call")
        return pb.GiveFeedbackBatchResponse(
            outcomes=[
                pb.FeedbackOutcome(refusal=str(it))
                if isinstance(it, AitiaError)
                else pb.FeedbackOutcome(stored=it)
                for it in await self._desk.give(request.feedback, call.caller)
            ]
        )

    @allow(Role.READ)
    async def GetFeedback(self, request: pb.GetFeedbackRequest, call: Call) -> pb.GetFeedbackResponse:
        return await self._desk.get(request, call.caller)

    @allow(Role.READ)
    async def ListFeedback(self, request: pb.ListFeedbackRequest, call: Call) -> pb.ListFeedbackResponse:
        size, before = wire.page_size(request.page_size), wire.position(request.page_token)
        found = await self._database.read(partial(store.page, before, size + 1))
        page = wire.fitting(found[:size], lambda held: held.feedback.ByteSize())
        return pb.ListFeedbackResponse(
            feedback=[shown for held in page if (shown := visible(call.caller, held))],
            next_page_token=str(page[-1].feedback.sequence) if len(found) > len(page) else "",
        )

    @allow(Role.READ)
    async def GetTrust(self, request: pb.GetTrustRequest, call: Call) -> pb.GetTrustResponse:
        marks = await self._database.read(store.marks)
        names = await self._agents(request.agent, call, *{mark.agent for mark, _ in marks})
        settings, version = await self._combination.current()
        correlating = {name for name, entry in self._registry.registered.items() if entry.agent.correlates}
        agents = records(names, correlating, marks, settings)
        return pb.GetTrustResponse(agents=agents, threshold=settings.threshold, version=version)

    @allow(Role.READ)
    async def ListModelVersions(
        self, request: pb.ListModelVersionsRequest, call: Call
    ) -> pb.ListModelVersionsResponse:
        names = await self._agents(request.agent, call)
        models = [] if request.agent or call.caller.domains is not None else [await self._steward.history()]
        return pb.ListModelVersionsResponse(models=models + await asyncio.gather(*map(self._history, names)))

    @allow(Role.OPERATE)
    async def RetrainModel(self, request: pb.RetrainModelRequest, call: Call) -> pb.RetrainModelResponse:
        await self._admit(request.agent, "RetrainModel", request, call)
        if not request.agent:
            result = await self._steward.retrain()
            return pb.RetrainModelResponse(result=result, model=await self._steward.history())
        await self._courier.deliver(request.agent)
        asked, seconds = pb.RetrainRequest(agent=request.agent), min(call.remaining(), _RETRAIN_SECONDS)
        answer = await self._courier.ask(request.agent, lambda stub: stub.Retrain(asked, timeout=seconds))
        return pb.RetrainModelResponse(result=answer.result, model=answer.model)

    @allow(Role.OPERATE)
    async def RollBackModel(self, request: pb.RollBackModelRequest, call: Call) -> pb.RollBackModelResponse:
        await self._admit(request.agent, "RollBackModel", request, call)
        if not request.agent:
            await self._steward.roll_back(request.version)
            return pb.RollBackModelResponse(model=await self._steward.history())
        asked = pb.RollBackRequest(agent=request.agent, version=request.version)
        seconds = min(call.remaining(), _RETRAIN_SECONDS)
        answer = await self._courier.ask(request.agent, lambda stub: stub.RollBack(asked, timeout=seconds))
        return pb.RollBackModelResponse(model=answer.model)

    async def _admit(self, agent: str, method: str, request: Message, call: Call) -> None:
        if agent:
            await self._agents(agent, call)
        else:
            call.caller.require_every_domain("change the combination; name an agent")
        self._audit.record(MANAGER_LOG, call.caller.name, f"FeedbackService/{method}", "", request)

    async def _agents(self, wanted: str, call: Call, *others: str) -> list[str]:
        """The one that is wanted, or all that the caller may see."""
        await self._registry.refresh()
        names = sorted(filter(call.caller.sees, self._registry.known().union(others)))
        if not wanted:
            return names
        call.caller.require_domain(wanted)
        if wanted not in names:
            raise Refusal(StatusCode.NOT_FOUND, str(unknown("agent", wanted[:100], names)))
        return [wanted]

    async def _history(self, agent: str) -> pb.ModelHistory:
        asked = pb.DescribeVersionsRequest(agent=agent)
        try:
            answer = await self._courier.ask(agent, lambda s: s.DescribeVersions(asked, timeout=_ASK_SECONDS))
        except AitiaError as error:
            return pb.ModelHistory(agent=agent, problem=str(error))
        answer.model.agent = agent
        return answer.model
