"""The HTTP side of a process."""

import asyncio
import socket
import ssl
import time
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, contextmanager
from email.utils import formatdate
from functools import lru_cache

import msgspec
import uvicorn
from grpc import StatusCode
from prometheus_client import CollectorRegistry, Counter, Histogram
from prometheus_client.exposition import choose_encoder
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.routing import BaseRoute, Match, Route, Router
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from aitia.errors import TooLarge
from aitia_services.runtime import access, browsers, tracing
from aitia_services.runtime.access import Forbidden, Role, Unauthenticated, allow
from aitia_services.runtime.guard import Guard
from aitia_services.runtime.health import Readiness
from aitia_services.runtime.rpc import SECONDS_BUCKETS, Call, Refusal, status

_STATUSES = {
    StatusCode.INVALID_ARGUMENT: 400,
    StatusCode.UNAUTHENTICATED: 401,
    StatusCode.PERMISSION_DENIED: 403,
    StatusCode.NOT_FOUND: 404,
    StatusCode.ABORTED: 409,
    StatusCode.ALREADY_EXISTS: 409,
    StatusCode.FAILED_PRECONDITION: 409,
    StatusCode.RESOURCE_EXHAUSTED: 429,
    StatusCode.UNAVAILABLE: 503,
    StatusCode.DEADLINE_EXCEEDED: 504,
}
_PROTECTIONS = (
    (b"x-content-type-options", b"nosniff"),
    (b"x-frame-options", b"DENY"),
    (b"cross-origin-resource-policy", b"same-origin"),
)


def call(request: Request) -> Call:
    """What an endpoint, which says with `access.allow` who may use it, passes on to a servicer."""
    return Call(caller=request.scope["caller"])


async def body(request: Request, limit: int, hold: Callable[[int], None] = lambda size: None) -> bytes:
    """At most `limit` bytes. `hold` is told the size of each part as it comes."""
    declared, content = request.headers.get("content-length", ""), bytearray()
    if not declared.isdecimal() or int(declared) <= limit:
        async for chunk in request.stream():
            if len(content) + len(chunk) > limit:
                break
            hold(len(chunk))
            content += chunk
        else:
            return bytes(content)
    size = f"{limit // 2**20} MB" if limit >= 2**20 else f"{limit // 2**10} KB"
    raise TooLarge(f"the body is larger than the limit of {size}")


def json(content: object, code: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(msgspec.json.encode(content), code, headers, "application/json")


def target(route: BaseRoute) -> object:
    """The endpoint or mounted application, which bears the declaration."""
    return getattr(route, "endpoint", None) or getattr(route, "app", None)


def basic_routes(
    about: Mapping[str, object], readiness: Readiness, metrics: CollectorRegistry, guard: Guard
) -> list[BaseRoute]:
    @allow(Role.READ)
    async def home(request: Request) -> Response:
        return JSONResponse({**about, "ready": not readiness.problems}, headers={"vary": "accept"})

    @allow(Role.ANYONE)
    async def alive(request: Request) -> Response:
        return PlainTextResponse("alive\n")

    @allow(Role.ANYONE)
    async def ready(request: Request) -> Response:
        known = Role.READ in call(request).caller.roles  # a problem may name internal addresses
        problems = "".join(
            f"{part}: {problem if known else 'not ready'}\n" for part, problem in readiness.problems.items()
        )
        return PlainTextResponse(problems or "ready\n", 503 if problems else 200)

    @allow(Role.READ)
    async def scrape(request: Request) -> Response:
        caller = call(request).caller
        if about["services"] != ["agent"] or not all(map(caller.sees, guard.tokens.agents)):
            caller.require_every_domain("read the metrics of this process")
        encode, content_type = choose_encoder(request.headers.get("accept", ""))
        return Response(encode(metrics), headers={"content-type": content_type})

    return [Route("/", home), Route("/livez", alive), Route("/readyz", ready), Route("/metrics", scrape)]


def http_status(error: Exception, refusal: Refusal) -> int:
    return 413 if isinstance(error, TooLarge) else _STATUSES.get(refusal.code, 500)


def _failure(error: Exception, name: str) -> Response:
    if isinstance(error, HTTPException):
        return JSONResponse({"error": error.detail}, error.status_code, error.headers)
    if isinstance(error, ClientDisconnect):
        return Response(status_code=499)
    refusal = status(error, name)
    code = http_status(error, refusal)
    return JSONResponse(
        {"error": str(refusal)}, code, {"www-authenticate": "Bearer"} if code == 401 else None
    )


class Application:
    """Admits, routes and counts each request. An endpoint raises errors as a servicer does."""

    def __init__(self, routes: Sequence[BaseRoute], guard: Guard, metrics: CollectorRegistry):
        self._router, self._guard = Router(routes), guard
        self._requests = Counter(
            "aitia_http_requests", "Requests served.", ["route", "code"], registry=metrics
        )
        self._seconds = Histogram(
            "aitia_http_seconds",
            "Time to serve a request.",
            ["route"],
            registry=metrics,
            buckets=SECONDS_BUCKETS,
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        start, code = time.monotonic(), 0
        route, found = self._match(scope)
        name = getattr(route, "path", "other")  # the pattern, as paths are without number

        async def respond(message: Message) -> None:
            nonlocal code
            if message["type"] == "http.response.start":
                code = message["status"]
                message["headers"] = [*message.get("headers", ()), _date(int(time.time())), *_PROTECTIONS]
            await send(message)

        headers = Headers(scope=scope)
        try:
            with tracing.span(name, "SERVER", headers.items()):
                scope.update(found)
                self._admit(scope, headers, route)
                await (route.handle if route else self._router)(scope, receive, respond)
        except Exception as error:
            if isinstance(error, Unauthenticated | Forbidden):
                self._guard.refused(name, error)
            failure = _failure(error, name)
            if not code:
                await failure(scope, receive, respond)
        finally:
            self._requests.labels(name, code).inc()
            self._seconds.labels(name).observe(time.monotonic() - start)

    def _match(self, scope: Scope) -> tuple[BaseRoute | None, Scope]:
        for route in self._router.routes:
            match, found = route.matches(scope)
            if match is Match.FULL:
                return route, found
        return None, {}

    def _admit(self, scope: Scope, headers: Headers, route: BaseRoute | None) -> None:
        if not self._guard.tokens.required:
            browsers.check_host(headers)
        browsers.check_origin(scope["method"], headers)
        if route is None:
            return  # the router has only 404, 405 or a redirect to give
        roles = access.allowed(target(route))
        scope["caller"] = caller = self._guard.admit(headers.getlist("authorization"), roles)
        parameters = scope["path_params"]
        if parameters.get("domain"):
            parameters["domain"] = self._guard.named(parameters["domain"])
        for domain in filter(None, map(parameters.get, access.DOMAIN_FIELDS)):
            caller.require_domain(domain)
            self._guard.answered(caller, roles, domain, f"{scope['method']} {scope['path'][:300]}", "", None)


@lru_cache(1)
def _date(second: int) -> tuple[bytes, bytes]:
    return b"date", formatdate(second, usegmt=True).encode()


class _Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config):
        super().__init__(config)
        self.stopping = asyncio.Event()

    async def main_loop(self) -> None:
        """Its own wakes ten times a second, to look at a flag and the date."""
        await self.stopping.wait()

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """The process stops its parts in order, so signals are left to it."""
        yield


@asynccontextmanager
async def serving(
    listener: socket.socket, application: ASGIApp, tls: ssl.SSLContext | None, grace: int
) -> AsyncIterator[None]:
    config = uvicorn.Config(
        application,
        ssl_context_factory=(lambda *_: tls) if tls else None,
        # Left to choose, it takes httptools where that is installed, which sets no limit on headers and drops
        # the body of a request that offers an upgrade, as those of Java's client do.
        http="h11",
        ws="none",
        lifespan="off",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_graceful_shutdown=grace,
    )
    server = _Server(config)
    task = asyncio.create_task(server.serve([listener]))
    try:
        yield
    finally:
        server.stopping.set()
        await task
