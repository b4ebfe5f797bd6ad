"""`POST /v1/alarms/DOMAIN`, and the rest of `AlarmService` as JSON."""

from typing import TypeVar

from google.protobuf.json_format import MessageToDict, Parse, ParseError
from google.protobuf.message import Message
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from aitia.alarms.reading import MAX_MESSAGE_BYTES
from aitia.errors import InputError
from aitia_api.v1 import alarm_pb2 as pb
from aitia_services.agent.alarms import documents
from aitia_services.agent.alarms.agent import Busy
from aitia_services.agent.alarms.desk import Desk
from aitia_services.agent.alarms.service import AlarmServicer
from aitia_services.runtime import web
from aitia_services.runtime.access import Role, allow

_Message = TypeVar("_Message", bound=Message)

_MAX_WINDOW_BYTES = 2**20
_MAX_FEED_NAME = 100
_COUNTS = ("records", "accepted", "rejected", "ignored", "unmatched")


def routes(desk: Desk, servicer: AlarmServicer) -> list[Route]:
    @allow(Role.OPERATE)
    async def send(request: Request) -> Response:
        agents = desk.candidates(request.path_params.get("domain", ""), web.call(request).caller)
        feed, headers = request.query_params.get("feed", "")[:_MAX_FEED_NAME], dict(request.headers)
        try:
            with desk.room() as hold:
                body = await web.body(request, MAX_MESSAGE_BYTES, hold)
                quick = documents.is_quick(body)
                account = await desk.receive(
                    agents, lambda m, now: documents.read(body, m, now, headers, feed), quick=quick
                )
        except Busy as error:
            return web.json({"error": str(error)}, 503, {"retry-after": "1"})
        return _account(account)

    @allow(Role.READ)
    async def status(request: Request) -> Response:
        return _json(await servicer.GetStatus(pb.GetStatusRequest(**request.path_params), web.call(request)))

    @allow(Role.READ)
    async def details(request: Request) -> Response:
        return _json(
            await servicer.GetDetails(pb.GetDetailsRequest(**request.path_params), web.call(request))
        )

    @allow(Role.OPERATE)
    async def maintenance(request: Request) -> Response:
        if request.method == "DELETE":
            ending = pb.EndMaintenanceRequest(**request.path_params)
            return _json(await servicer.EndMaintenance(ending, web.call(request)))
        asked = _parsed(await web.body(request, _MAX_WINDOW_BYTES), pb.PutMaintenanceRequest())
        asked.MergeFrom(pb.PutMaintenanceRequest(**request.path_params))
        return _json(await servicer.PutMaintenance(asked, web.call(request)))

    return [
        Route("/v1/alarms", send, methods=["POST"]),
        # A name may hold slashes. And a redirect from a final one would lose the alarms of most senders.
        Route("/v1/alarms/{domain:path}", send, methods=["POST"]),
        Route("/v1/domains/{domain}", status),
        Route("/v1/domains/{domain}/incidents/{id}", details),
        Route("/v1/domains/{domain}/maintenance/{name}", maintenance, methods=["PUT", "DELETE"]),
    ]


def _parsed(body: bytes, message: _Message) -> _Message:
    try:
        return Parse(body, message)
    except (ParseError, UnicodeError) as error:
        raise InputError(f"not a {message.DESCRIPTOR.name} in JSON: {error}") from None


def _json(message: Message) -> Response:
    return web.json(
        MessageToDict(message, preserving_proto_field_name=True, always_print_fields_with_no_presence=True)
    )


def _account(account: pb.SendAlarmsResponse) -> Response:
    """By hand, since protobuf's own printer would take longer than the correlation."""
    content = {name: getattr(account, name) for name in _COUNTS} | {
        "outcomes": account.outcomes[:],
        "rejections": [{"place": r.place, "reason": r.reason, "text": r.text} for r in account.rejections],
        "ignored_reasons": dict(account.ignored_reasons),
        "domains": dict(account.domains),
        "hints": account.hints[:],
    }
    useless = 0 < account.rejected == account.records
    if useless:
        first = account.rejections[0]
        content["error"] = f"no record could be read; {first.place}: {first.reason}"
    return web.json(content, 400 if useless else 200)
