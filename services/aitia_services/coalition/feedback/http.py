"""`FeedbackService` as JSON."""

from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import msgspec
from google.protobuf.message import Message
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from aitia import documents
from aitia.errors import InputError
from aitia.files import decode
from aitia_api.v1 import feedback_pb2 as pb
from aitia_services.runtime import web
from aitia_services.runtime.access import Role, allow
from aitia_services.runtime.feedback_wire import as_json, kind_of, read_feedback

if TYPE_CHECKING:
    from aitia_services.coalition.feedback.service import FeedbackServicer

_Shape = TypeVar("_Shape")
_Count = Annotated[int, msgspec.Meta(ge=0, lt=2**32)]

_MAX_BODY = 2**16


class _Page(msgspec.Struct, forbid_unknown_fields=True):
    page_size: _Count = 0
    page_token: str = ""


class _Kind(msgspec.Struct, forbid_unknown_fields=True):
    kind: str = ""


class _Model(msgspec.Struct, forbid_unknown_fields=True):
    agent: str = ""


class _Version(_Model):
    version: _Count = 0


def routes(servicer: "FeedbackServicer") -> list[Route]:
    @allow(Role.OPERATE)
    async def give(request: Request) -> Response:
        asked = pb.GiveFeedbackRequest(feedback=read_feedback(await _body(request)))
        return _json(await servicer.GiveFeedback(asked, web.call(request)))

    @allow(Role.READ)
    async def listing(request: Request) -> Response:
        asked = pb.ListFeedbackRequest(**msgspec.structs.asdict(_query(request, _Page)))
        return _json(await servicer.ListFeedback(asked, web.call(request)))

    @allow(Role.READ)
    async def one(request: Request) -> Response:
        asked = pb.GetFeedbackRequest(id=request.path_params["id"], kind=kind_of(_query(request, _Kind).kind))
        return web.json({"feedback": None} | as_json(await servicer.GetFeedback(asked, web.call(request))))

    @allow(Role.READ)
    async def trust(request: Request) -> Response:
        asked = pb.GetTrustRequest(agent=_query(request, _Model).agent)
        return _json(await servicer.GetTrust(asked, web.call(request)))

    @allow(Role.READ)
    async def versions(request: Request) -> Response:
        asked = pb.ListModelVersionsRequest(agent=_query(request, _Model).agent)
        return _json(await servicer.ListModelVersions(asked, web.call(request)))

    @allow(Role.OPERATE)
    async def retrain(request: Request) -> Response:
        asked = pb.RetrainModelRequest(agent=(await _terms(request, _Model)).agent)
        return _json(await servicer.RetrainModel(asked, web.call(request)))

    @allow(Role.OPERATE)
    async def roll_back(request: Request) -> Response:
        asked = pb.RollBackModelRequest(**msgspec.structs.asdict(await _terms(request, _Version)))
        return _json(await servicer.RollBackModel(asked, web.call(request)))

    return [
        Route("/v1/feedback", give, methods=["POST"]),
        Route("/v1/feedback", listing),
        Route("/v1/feedback/{id:path}", one),
        Route("/v1/trust", trust),
        Route("/v1/models", versions),
        Route("/v1/models/retrain", retrain, methods=["POST"]),
        Route("/v1/models/rollback", roll_back, methods=["POST"]),
    ]


def _query(request: Request, shape: type[_Shape]) -> _Shape:
    return documents.convert(dict(request.query_params), shape)


async def _terms(request: Request, shape: type[_Shape]) -> _Shape:
    """From the query and the body alike: an agent that was passed over would mean the combination."""
    body = await _body(request)
    return documents.convert(dict(request.query_params) | body if isinstance(body, dict) else body, shape)


async def _body(request: Request) -> Any:
    body = await web.body(request, _MAX_BODY)
    try:
        return msgspec.json.decode(decode(body or b"{}"))
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(f"the body is not JSON: {error}") from None


def _json(message: Message) -> Response:
    return web.json(as_json(message))
