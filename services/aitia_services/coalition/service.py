"""The coalition manager's two gRPC services."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress

from grpc import StatusCode
from prometheus_client import Gauge

from aitia_api.v1 import coalition_pb2 as pb
from aitia_services.coalition.cases import Cases
from aitia_services.coalition.feedback import service as feedback
from aitia_services.coalition.feedback.combination import Combination
from aitia_services.coalition.incidents import service as incidents
from aitia_services.coalition.registry import Registry
from aitia_services.coalition.store import MIGRATIONS, CoalitionStore
from aitia_services.runtime import wire
from aitia_services.runtime.access import Role, allow
from aitia_services.runtime.host import Host
from aitia_services.runtime.rpc import Call, Refusal
from aitia_services.runtime.visibility import took_part, visible

_POLL_SECONDS = 0.5  # how soon a watch sees a shutdown, or what another process has stored


async def start(host: Host) -> None:
    config = host.config.content
    database = host.database("coalition", "coalition", MIGRATIONS)
    store = CoalitionStore(
        database, host.publication(database, "diagnoses"), host.publication(database, "arguments")
    )
    host.retain(database, store.expire)
    registry = Registry(store, host.peers, expected=config.agents, replicated=bool(config.database.url))
    host.jobs.append(registry.follow)
    gauge = Gauge("aitia_agents", "Agents registered.", registry=host.metrics)
    gauge.set_function(lambda: len(registry.registered))
    combination = Combination(host, database)
    cases = Cases(store, registry, combination, config.dialogue.deadline, host.metrics)
    services = pb.DESCRIPTOR.services_by_name
    host.router.add(services["RegistryService"], RegistryServicer(registry, cases))
    host.router.add(services["CoalitionService"], CoalitionServicer(cases, store, host.stopping))
    host.jobs.append(cases.catch_up)
    feedback.start(host, store, incidents.start(host, registry), registry, combination)


class RegistryServicer:
    def __init__(self, registry: Registry, cases: Cases):
        self._registry = registry
        self._cases = cases

    @allow(Role.AGENT)
    async def Register(self, request: pb.RegisterRequest, call: Call) -> pb.RegisterResponse:
        call.caller.require_domain(request.agent.name)
        await self._registry.register(request.agent)
        self._cases.heard_from(request.agent.name)
        return pb.RegisterResponse()

    @allow(Role.AGENT, Role.ADMIN)
    async def Leave(self, request: pb.LeaveRequest, call: Call) -> pb.LeaveResponse:
        call.caller.require_domain(request.name)
        await self._registry.remove(request.name, request.address)
        return pb.LeaveResponse()

    @allow(Role.READ)
    async def ListAgents(self, request: pb.ListAgentsRequest, call: Call) -> pb.ListAgentsResponse:
        await self._registry.refresh()
        if request.health:
            known = sorted(filter(call.caller.sees, self._registry.known()))
            return pb.ListAgentsResponse(agents=await asyncio.gather(*map(self._registry.greeted, known)))
        registered = self._registry.registered
        names = [member.name for member in self._registry.invited() if call.caller.sees(member.name)]
        return pb.ListAgentsResponse(
            agents=[registered[name].agent if name in registered else pb.Agent(name=name) for name in names]
        )


class CoalitionServicer:
    def __init__(self, cases: Cases, store: CoalitionStore, stopping: asyncio.Event):
        self._cases = cases
        self._store = store
        self._stopping = stopping

    @allow(Role.OPERATE, Role.AGENT)
    async def Diagnose(self, request: pb.DiagnoseRequest, call: Call) -> pb.DiagnoseResponse:
        if request.evidence or request.subject or request.unreached or not request.initiator:
            call.caller.require_every_domain("set a case's terms; it can only open one as its initiator")
        call.caller.require_domain(request.initiator)
        return pb.DiagnoseResponse(diagnosis=visible(call.caller, await self._cases.diagnose(request, call)))

    @allow(Role.READ, Role.AGENT)
    async def GetDiagnosis(self, request: pb.GetDiagnosisRequest, call: Call) -> pb.GetDiagnosisResponse:
        wire.check_case_id(request.case_id)
        diagnosis = await self._store.get(request.case_id, min(request.revision, wire.MAX_REVISION))
        if diagnosis is None or not took_part(call.caller, diagnosis):
            which = f"revision {request.revision}" if request.revision else "diagnosis"
            raise Refusal(StatusCode.NOT_FOUND, f"case {request.case_id!r} has no {which}")
        return pb.GetDiagnosisResponse(diagnosis=visible(call.caller, diagnosis))

    @allow(Role.READ, Role.AGENT)
    async def ListDiagnoses(self, request: pb.ListDiagnosesRequest, call: Call) -> pb.ListDiagnosesResponse:
        size = wire.page_size(request.page_size)
        page, more = await self._store.page(wire.position(request.page_token), size, request.partial_only)
        return pb.ListDiagnosesResponse(
            diagnoses=[diagnosis for diagnosis in page if took_part(call.caller, diagnosis)],
            next_page_token=str(page[-1].sequence) if more else "",
        )

    @allow(Role.READ, Role.AGENT)
    async def WatchDiagnoses(
        self, request: pb.WatchDiagnosesRequest, call: Call
    ) -> AsyncIterator[pb.WatchDiagnosesResponse]:
        # Each watcher reads the store at its own pace, so a slow one holds no memory and misses nothing.
        cursor = (
            request.after_sequence
            if request.HasField("after_sequence")
            else await self._store.last_sequence()
        )
        while not self._stopping.is_set():
            stored = self._cases.stored
            diagnoses = await self._store.after(cursor)
            for diagnosis in diagnoses:
                cursor = diagnosis.sequence
                if took_part(call.caller, diagnosis):
                    yield pb.WatchDiagnosesResponse(diagnosis=diagnosis)
            if not diagnoses:
                with suppress(TimeoutError):
                    await asyncio.wait_for(stored.wait(), _POLL_SECONDS)
        raise Refusal(StatusCode.UNAVAILABLE, f"the server is stopping; resume after sequence {cursor}")
