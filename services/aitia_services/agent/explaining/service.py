"""`ExplanationService`, the same as JSON, and the topic of explanations."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Protocol

import msgspec
import sqlalchemy as sa
from grpc import StatusCode
from prometheus_client import Counter
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from aitia.errors import InputError, unknown
from aitia.sensitivity.briefs import Brief
from aitia_api.v1 import explanation_pb2 as pb
from aitia_services.runtime import web
from aitia_services.runtime.access import Role, allow
from aitia_services.runtime.database import Database
from aitia_services.runtime.explanation_wire import put_brief
from aitia_services.runtime.host import Host
from aitia_services.runtime.rpc import Call, Refusal

_REST = 3  # times as long as it took, which keeps explaining to a quarter of the process's time
_MAX_BODY = 2**14


class Source(Protocol):
    async def explain(self, name: str) -> Brief: ...

    async def enter(self, name: str, test: str, outcome: str, call: Call) -> None: ...


class _Result(msgspec.Struct, forbid_unknown_fields=True):
    test: str
    outcome: str


class Explanations:
    """Get the process's one from `explanations`."""

    def __init__(self, host: Host):
        self.sources: dict[str, Source] = {}
        self.made = Counter(
            "aitia_explanations", "Explanations of revisions.", ["agent", "outcome"], registry=host.metrics
        )
        self._turn = asyncio.Lock()
        host.router.add(pb.DESCRIPTOR.services_by_name["ExplanationService"], self)
        host.routes += self._routes()

    @asynccontextmanager
    async def paced(self) -> AsyncIterator[None]:
        """For explaining that nobody is waiting for: one at a time, and with a rest after each."""
        async with self._turn:
            began = time.monotonic()
            yield
            await asyncio.sleep(_REST * (time.monotonic() - began))

    @allow(Role.READ)
    async def GetExplanation(
        self, request: pb.GetExplanationRequest, call: Call
    ) -> pb.GetExplanationResponse:
        brief = await self._source(request.domain, call).explain(request.id)
        return pb.GetExplanationResponse(explanation=put_brief(brief))

    @allow(Role.OPERATE)
    async def EnterResult(self, request: pb.EnterResultRequest, call: Call) -> pb.EnterResultResponse:
        source = self._source(request.domain, call)
        await source.enter(request.id, request.test, request.outcome, call)
        return pb.EnterResultResponse(explanation=put_brief(await source.explain(request.id)))

    def _source(self, domain: str, call: Call) -> Source:
        if domain not in self.sources:
            names = [name for name in self.sources if call.caller.sees(name)]
            raise Refusal(
                StatusCode.NOT_FOUND, str(unknown("domain", domain[:100], names, "at this address"))
            )
        return self.sources[domain]

    def _routes(self) -> list[Route]:
        @allow(Role.READ)
        async def get(request: Request) -> Response:
            source = self._source(request.path_params["domain"], web.call(request))
            brief = await source.explain(request.path_params["id"])
            return web.json(brief.as_json())

        @allow(Role.OPERATE)
        async def enter(request: Request) -> Response:
            call, result = web.call(request), await _read(request)
            source = self._source(request.path_params["domain"], call)
            await source.enter(request.path_params["id"], result.test, result.outcome, call)
            return await get(request)

        return [
            Route("/v1/domains/{domain}/explanations/{id:path}", get),
            Route("/v1/domains/{domain}/results/{id:path}", enter, methods=["POST"]),
        ]


async def _read(request: Request) -> _Result:
    try:
        return msgspec.json.decode(await web.body(request, _MAX_BODY), type=_Result)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise InputError(f"a result is JSON with a `test` and an `outcome`: {error}") from None


def explanations(host: Host) -> Explanations:
    if Explanations not in host.shared:
        host.shared[Explanations] = Explanations(host)
    shared: Explanations = host.shared[Explanations]
    return shared


class Outlet:
    """The one way by which an agent's explanations leave it unasked."""

    def __init__(self, host: Host, database: Database, agent: str, shares: bool):
        self._publication = host.publication(database, "explanations", agent)
        self.enabled, self._shares = self._publication.enabled, shares
        self._counts = {o: explanations(host).made.labels(agent, o) for o in ("plausible", "surprising")}

    def add(self, connection: sa.Connection, brief: Brief) -> None:
        if self.enabled:
            record = put_brief(brief if self._shares else brief.total())
            self._publication.add(connection, brief.id, f"{brief.domain}/{brief.id}/{brief.revision}", record)

    def count(self, brief: Brief) -> None:
        self._counts["surprising" if brief.surprising else "plausible"].inc()
