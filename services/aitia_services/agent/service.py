"""The agent's two gRPC services."""

import asyncio
import time
from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING

from grpc import StatusCode
from grpc.aio import AioRpcError

from aitia.argumentation import CaseAgent
from aitia.errors import InputError, TooLarge, unknown
from aitia_api.v1 import agent_pb2 as pb
from aitia_api.v1 import feedback_pb2
from aitia_api.v1.coalition_pb2 import Agent
from aitia_api.v1.coalition_pb2_grpc import CoalitionServiceStub
from aitia_api.v1.diagnosis_pb2 import Diagnosis
from aitia_services.agent.alarms import fleet
from aitia_services.agent.alarms.liaison import Liaison
from aitia_services.agent.alignments import Alignments
from aitia_services.agent.domain import Domain, DomainMetrics
from aitia_services.agent.explaining.cases import CaseExplainer
from aitia_services.agent.intake import Intake
from aitia_services.agent.learning.cases import CaseLearner
from aitia_services.agent.learning.service import Learner, LearningServicer
from aitia_services.agent.loading import load_agents, load_correspondences
from aitia_services.agent.membership import Membership
from aitia_services.agent.store import MIGRATIONS, FindingStore
from aitia_services.runtime import wire
from aitia_services.runtime.access import Role, allow
from aitia_services.runtime.host import Host
from aitia_services.runtime.leases import Tenure
from aitia_services.runtime.rpc import Call, Refusal
from aitia_services.runtime.visibility import visible

if TYPE_CHECKING:
    from aitia_api.v1.coalition_pb2_grpc import CoalitionServiceAsyncStub

MAX_REPORTS = 1000
_CASES_AT_ONCE = 16
_LONGEST_CALL_SECONDS = 3600


async def start(host: Host) -> None:
    learners: dict[str, Learner] = {}
    correlating = fleet.start(host, learners)
    modelled = [name for name in host.agents if name not in correlating]
    agents = load_agents(host.config, modelled) if modelled or not host.agents else []
    if not (agents or correlating):
        return
    host.peers.speak_for(agent.name for agent in agents)
    coalition = CoalitionServiceStub(host.peers.channel(host.addresses["coalition"]))
    metrics = DomainMetrics(host.metrics)
    domains = {agent.name: _start_domain(host, agent, coalition, metrics, learners) for agent in agents}
    servicer = AgentServicer(domains, correlating, learners, coalition)
    for domain in domains.values():
        CaseExplainer(host, domain, coalition, servicer.ReportFindings)
    for service in pb.DESCRIPTOR.services_by_name.values():
        host.router.add(service, servicer)
    host.router.add(feedback_pb2.DESCRIPTOR.services_by_name["LearningService"], LearningServicer(learners))


def _start_domain(
    host: Host,
    agent: CaseAgent,
    coalition: "CoalitionServiceAsyncStub",
    metrics: DomainMetrics,
    learners: dict[str, Learner],
) -> Domain:
    database = host.database(f"agent-{agent.name}", "agent", MIGRATIONS)
    topic = host.consumer(database, "alignments", agent.name)
    alignments = Alignments(agent, load_correspondences(host.config), database, topic)
    domain = Domain(agent, FindingStore(database, agent.name), alignments, metrics)
    domain.warm_up(agent)
    host.retain(database, domain.store.expire)
    member = alignments.translator.member
    entry = Agent(
        name=agent.name, address=host.address, observes=sorted(member.observes), probes=member.probes
    )
    some = "evidence" if agent.shared == domain.observed else "some evidence"
    entry.discloses = some if agent.shared else "likelihoods"
    membership = Membership(host, entry, database)
    learners[agent.name] = learner = CaseLearner(host, domain)
    learner.steward.on_change = membership.announce
    alignments.on_change = lambda translator: membership.observe(translator.member.observes)
    duties = [alignments.follow, learner.steward.keep_learning]
    if consumer := host.consumer(database, "findings", agent.name):
        intake = Intake(domain, database, host.outbox(database), coalition, membership.settled)
        duties.append(partial(consumer.run, intake.handle))

    async def work(tenure: Tenure) -> None:
        async with asyncio.TaskGroup() as tasks:
            for duty in duties:
                tasks.create_task(duty())

    async def prepare() -> None:
        await alignments.current()
        await learner.steward.begin()

    host.jobs.append(partial(membership.run, work, prepare))
    return domain


class AgentServicer:
    def __init__(
        self,
        domains: Mapping[str, Domain],
        correlating: Mapping[str, Liaison],
        learners: Mapping[str, Learner],
        coalition: "CoalitionServiceAsyncStub",
    ):
        self._domains = domains
        self._correlating = correlating
        self._learners = learners
        self._coalition = coalition
        self._opening = asyncio.Semaphore(_CASES_AT_ONCE)

    def _domain(self, name: str) -> Domain:
        if name not in self._domains:
            raise Refusal(
                StatusCode.NOT_FOUND, str(unknown("agent", name[:100], self._domains, "at this address"))
            )
        return self._domains[name]

    @allow(Role.MANAGER)
    async def Argue(self, request: pb.ArgueRequest, call: Call) -> pb.ArgueResponse:
        domain = self._correlating.get(request.agent) or self._domain(request.agent)
        if not 0 < len(request.dialogue_id) <= wire.MAX_CASE_ID:
            raise InputError(f"a dialogue id is 1 to {wire.MAX_CASE_ID} characters")
        turn = wire.get_turn(request.turn)
        if isinstance(domain, Liaison):  # its incidents carry their own versions
            return pb.ArgueResponse(reply=wire.put_reply(await domain.answer(request.dialogue_id, turn)))
        await self._learners[request.agent].steward.ready()
        return await domain.answer(request.dialogue_id, turn)

    @allow(Role.MANAGER)
    async def Greet(self, request: pb.GreetRequest, call: Call) -> pb.GreetResponse:
        if request.agent not in self._correlating:
            self._domain(request.agent)
        return pb.GreetResponse()

    @allow(Role.READ)
    async def DescribeAgent(self, request: pb.DescribeAgentRequest, call: Call) -> pb.DescribeAgentResponse:
        domain = self._domain(request.agent)
        agent = domain.agent
        return pb.DescribeAgentResponse(
            cause=agent.cause.name,
            causes=agent.cause.states,
            observes=agent.observes,
            shares=[name for name in agent.observes if name in agent.shared],
            numeric=agent.numeric,
            model_version=domain.version,
        )

    @allow(Role.OPERATE)
    async def ReportFindings(
        self, request: pb.ReportFindingsRequest, call: Call
    ) -> pb.ReportFindingsResponse:
        domain = self._domain(request.agent)
        if len(request.reports) > MAX_REPORTS:
            raise TooLarge(f"more than the limit of {MAX_REPORTS:,} reports in one call")
        if not request.reports:
            raise InputError("the request holds no report")
        for report in request.reports:
            domain.check(report)
        await domain.store.add(request.reports, time.time())
        receipts = domain.count(request.reports)
        cases = () if request.hold else dict.fromkeys(report.case_id for report in request.reports)
        diagnoses = await asyncio.gather(*(self._open(domain, case, call) for case in cases))
        return pb.ReportFindingsResponse(receipts=receipts, diagnoses=diagnoses)

    @allow(Role.READ)
    async def GetFindings(self, request: pb.GetFindingsRequest, call: Call) -> pb.GetFindingsResponse:
        domain = self._domain(request.agent)
        wire.check_case_id(request.case_id)
        review = await domain.review(request.case_id, dict(request.evidence))
        if review is None:
            raise Refusal(
                StatusCode.NOT_FOUND, f"{request.agent} has no findings for case {request.case_id!r}"
            )
        return review

    async def _open(self, domain: Domain, case: str, call: Call) -> Diagnosis:
        try:
            async with self._opening:
                timeout = min(call.remaining(), _LONGEST_CALL_SECONDS)
                response = await self._coalition.Diagnose(await domain.opening(case), timeout=timeout)
                return visible(call.caller, response.diagnosis)
        except AioRpcError as error:
            reason = (
                f"the findings are stored, but the coalition manager gave no diagnosis ({error.code().name})"
            )
            raise Refusal(StatusCode.UNAVAILABLE, reason) from None
