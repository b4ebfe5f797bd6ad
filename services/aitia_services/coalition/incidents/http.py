"""`GET /v1/incidents`."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import TYPE_CHECKING

import msgspec
from google.protobuf.json_format import MessageToDict
from grpc.aio import AioRpcError
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from aitia import documents
from aitia.alarms.times import Times
from aitia.errors import InputError, unknown
from aitia.incidents.records import UNEXPLAINED, State
from aitia.topology.resources import label_of
from aitia_api.v1 import incident_pb2 as pb
from aitia_api.v1.alarm_pb2 import LocateIncidentsRequest
from aitia_api.v1.alarm_pb2_grpc import AlarmServiceStub
from aitia_services.coalition.incidents.convening import Members
from aitia_services.runtime import incident_wire as wire
from aitia_services.runtime import web
from aitia_services.runtime.access import Role, allow
from aitia_services.runtime.rpc import Peers
from aitia_services.runtime.wire import MAX_PAGE_SIZE

if TYPE_CHECKING:
    from aitia_services.coalition.incidents.service import IncidentServicer

_LOCATE_SECONDS = 2
_TEXTS = ("page_token", "domain", "cause", "search")
_FLAGS = ("partial", "planned", "surprising")
_TIMES = ("since", "until")
_PARAMETERS = ("page_size", "state", *_TEXTS, *_FLAGS, *_TIMES)


def routes(servicer: "IncidentServicer", members: Members, peers: Peers) -> list[Route]:
    async def place(request: Request, incidents: Sequence[pb.Incident]) -> None:
        """An agent in this very process may tell its own readers where an unexplained incident is."""
        caller, addresses = web.call(request).caller, members.addresses()
        unplaced: dict[str, dict[str, pb.IncidentCause]] = defaultdict(dict)
        for incident in incidents:
            if incident.causes[0].cause == UNEXPLAINED:
                domain = incident.domains[0]
                if addresses.get(domain) == peers.own_address and caller.sees(domain):
                    unplaced[domain][incident.id] = incident.causes[0]
        for domain, causes in unplaced.items():
            stub = AlarmServiceStub(peers.channel(peers.own_address, domain))
            with suppress(AioRpcError):
                asked = LocateIncidentsRequest(domain=domain, ids=causes)
                found = await stub.LocateIncidents(asked, timeout=_LOCATE_SECONDS)
                for name, resource in found.resources.items():
                    causes[name].resource_id, causes[name].resource = resource, label_of(resource)

    @allow(Role.READ)
    async def listing(request: Request) -> Response:
        page = await servicer.ListIncidents(_filter(request.query_params), web.call(request))
        await place(request, incidents := list(page.incidents))
        written = [_written(incident.SerializeToString()) for incident in incidents]
        return web.json({"incidents": written, "next_page_token": page.next_page_token})

    @allow(Role.READ)
    async def one(request: Request) -> Response:
        asked = pb.GetIncidentRequest(id=request.path_params["id"])
        found = await servicer.GetIncident(asked, web.call(request))
        transcript = MessageToDict(found.transcript, preserving_proto_field_name=True)
        await place(request, [found.incident])
        return web.json(wire.as_json(found.incident) | {"transcript": transcript or None})

    return [Route("/v1/incidents", listing), Route("/v1/incidents/{id}", one)]


@lru_cache(4 * MAX_PAGE_SIZE)
def _written(incident: bytes) -> msgspec.Raw:
    """A revision never changes, and is listed many times."""
    return msgspec.Raw(msgspec.json.encode(wire.as_json(pb.Incident.FromString(incident))))


def _filter(given: Mapping[str, str]) -> pb.ListIncidentsRequest:
    request = pb.ListIncidentsRequest(page_size=MAX_PAGE_SIZE)
    for name, text in given.items():
        if name not in _PARAMETERS:
            raise unknown("parameter", name[:100], _PARAMETERS)
        try:
            _set(request, name, text)
        except InputError as error:
            raise InputError(f"{name}: {error.reason}") from None
    return request


def _set(request: pb.ListIncidentsRequest, name: str, text: str) -> None:
    if name in _TEXTS:
        setattr(request, name, text)
    elif name in _FLAGS:
        setattr(request, name, documents.convert(text, bool))
    elif name in _TIMES:
        getattr(request, name).CopyFrom(wire.stamp(Times("UTC", unit="seconds").read(text)))
    elif name == "page_size":
        request.page_size = min(max(documents.convert(text, int), 1), MAX_PAGE_SIZE)
    else:
        for word in text.casefold().split(","):
            if word not in wire.STATES:
                raise unknown("state", word[:100], map(str, State))
            request.states.append(wire.STATES[State(word)])
