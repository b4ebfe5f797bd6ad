"""The gRPC services of the alarm agents in one process."""

import asyncio
import time
from collections.abc import Mapping
from functools import partial

from grpc import StatusCode
from msgspec.structs import replace

from aitia.alarms.formats.context import Context
from aitia.alarms.mapping import Mapping as AlarmMapping
from aitia.alarms.records import Batch, Window
from aitia.errors import InputError, TooLarge, unknown
from aitia.fragments.messages import Triples
from aitia.incidents.records import UNEXPLAINED
from aitia_api.v1 import alarm_pb2 as pb
from aitia_api.v1 import incident_pb2
from aitia_services.agent.alarms import documents, store, views
from aitia_services.agent.alarms.desk import Desk
from aitia_services.agent.alarms.liaison import Liaison
from aitia_services.agent.alarms.live import Live
from aitia_services.runtime import incident_wire as wire
from aitia_services.runtime.access import Role, allow
from aitia_services.runtime.rpc import Call, Refusal

_MAX_IDS = 1000
_MAX_WINDOW_NAME = 200


class CorrelationServicer:
    def __init__(self, liaisons: Mapping[str, Liaison]):
        self._liaisons = liaisons

    def _liaison(self, name: str) -> Liaison:
        if name not in self._liaisons:
            raise Refusal(StatusCode.NOT_FOUND, f"no agent of {name[:100]!r} runs at this address")
        return self._liaisons[name]

    @allow(Role.MANAGER)
    async def Ping(self, request: incident_pb2.PingRequest, call: Call) -> incident_pb2.PingResponse:
        live = self._liaison(request.agent).agent.require_live()
        changed = request.boundary_version != live.boundary_version
        return incident_pb2.PingResponse(
            boundary_version=live.boundary_version, boundary=live.boundary if changed else ()
        )

    @allow(Role.MANAGER)
    async def Conclude(
        self, request: incident_pb2.ConcludeRequest, call: Call
    ) -> incident_pb2.ConcludeResponse:
        return await self._liaison(request.agent).conclude(request)

    @allow(Role.MANAGER)
    async def Step(self, request: incident_pb2.StepRequest, call: Call) -> incident_pb2.StepResponse:
        return await self._liaison(request.agent).player.step(request)

    @allow(Role.MANAGER)
    async def Finish(self, request: incident_pb2.FinishRequest, call: Call) -> incident_pb2.FinishResponse:
        return await self._liaison(request.agent).finish(request)


class AlarmServicer:
    def __init__(self, desk: Desk, liaisons: Mapping[str, Liaison]):
        self._desk, self._liaisons = desk, liaisons

    @allow(Role.OPERATE)
    async def SendAlarms(self, request: pb.SendAlarmsRequest, call: Call) -> pb.SendAlarmsResponse:
        if bool(request.alarms) == bool(request.document):
            raise InputError("give either `alarms` or a `document`")

        def read(mapping: AlarmMapping, now: float) -> Batch | Triples:
            if request.document:
                return documents.read(request.document, mapping, now, {})
            context = Context(mapping, now)
            documents.read_messages(request.alarms, context)
            return context.batch

        agents = self._desk.candidates(request.domain, call.caller)
        with self._desk.room() as hold:
            hold(request.ByteSize())
            return await self._desk.receive(agents, read, quick=documents.is_quick(request.document))

    @allow(Role.READ)
    async def GetDetails(self, request: pb.GetDetailsRequest, call: Call) -> pb.GetDetailsResponse:
        agent = self._desk.agent(request.domain, call.caller)
        held = await agent.database.read(partial(store.get, request.id))
        if held is None:
            raise Refusal(StatusCode.NOT_FOUND, f"{agent.name} holds no incident {request.id[:100]!r}")
        return await asyncio.to_thread(views.details, held, agent.knowledge.topology, request)

    @allow(Role.READ)
    async def LocateIncidents(
        self, request: pb.LocateIncidentsRequest, call: Call
    ) -> pb.LocateIncidentsResponse:
        if len(request.ids) > _MAX_IDS:
            raise TooLarge(f"more than the limit of {_MAX_IDS:,} ids in one call")
        agent = self._desk.agent(request.domain, call.caller)
        found = [held.incident for held in await agent.database.read(partial(store.summaries, request.ids))]
        return pb.LocateIncidentsResponse(
            resources={i.id: i.causes[0].resource_id for i in found if i.causes[0].cause == UNEXPLAINED}
        )

    @allow(Role.READ)
    async def GetStatus(self, request: pb.GetStatusRequest, call: Call) -> pb.GetStatusResponse:
        agent = self._desk.agent(request.domain, call.caller)
        liaison, status = self._liaisons[agent.name], await agent.consult(views.feed)
        status.MergeFrom(
            pb.GetStatusResponse(
                disclose=liaison.disclose,
                learnt_version=agent.knowledge.shelf.serving.version,
                model_time=wire.stamp(agent.taught),
                recorded=agent.backlog.records,
                replay_pending=liaison.player.pending,
                unreported=await agent.database.read(store.count_unreported),
                problems=agent.problems,
            )
        )
        return status

    @allow(Role.OPERATE)
    async def PutMaintenance(
        self, request: pb.PutMaintenanceRequest, call: Call
    ) -> pb.PutMaintenanceResponse:
        agent = self._desk.agent(request.domain, call.caller)
        name = request.name
        if not (0 < len(name) <= _MAX_WINDOW_NAME and name.isprintable()) or "/" in name:
            raise InputError(f"a window's name is 1 to {_MAX_WINDOW_NAME} printable characters, with no '/'")
        start = wire.checked_seconds(request.start_time) if request.HasField("start_time") else time.time()
        if (end := wire.checked_seconds(request.end_time)) <= start:
            raise InputError("a maintenance window needs an end_time that is after its start")
        resolver, resources = agent.knowledge.resolver, []
        for kind in ("device", "site", "link", "risk"):
            for given in getattr(request, f"{kind}s"):
                if not (members := resolver.members(kind, given)):
                    known = getattr(agent.knowledge.topology, f"{kind}s")
                    raise unknown(kind, given[:200], known, f"in {agent.name}")
                resources += members
        window = Window(name, "maintenance", start, end, tuple(dict.fromkeys(resources)))
        await agent.change(lambda live, now: live.plan(window))
        return pb.PutMaintenanceResponse(window=views.window(window))

    @allow(Role.OPERATE)
    async def EndMaintenance(
        self, request: pb.EndMaintenanceRequest, call: Call
    ) -> pb.EndMaintenanceResponse:
        def end(live: Live, now: float) -> None:
            own = {
                w.name: w for w in live.lifecycle.windows() if w.kind == "maintenance" and "/" not in w.name
            }
            if (window := own.get(request.name)) is None:
                raise Refusal(
                    StatusCode.NOT_FOUND, str(unknown("maintenance window", request.name[:200], own))
                )
            live.plan(replace(window, start=min(window.start, now), end=min(window.end or now, now)))

        await self._desk.agent(request.domain, call.caller).change(end)
        return pb.EndMaintenanceResponse()
