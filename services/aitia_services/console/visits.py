"""What every page has in common: who asks, how a form is read, and how a page or a failure is sent."""

import hashlib
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode

import jinja2
from starlette.datastructures import FormData, QueryParams, UploadFile
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import HTMLResponse, RedirectResponse, Response, StreamingResponse
from starlette.routing import Route
from starlette.types import Message

from aitia.errors import AitiaError, InputError, TooLarge
from aitia_services.console import wording
from aitia_services.console.api import Api
from aitia_services.runtime import web
from aitia_services.runtime.access import ANONYMOUS, Caller, Forbidden, Role, Unauthenticated, allow
from aitia_services.runtime.host import Host
from aitia_services.runtime.rpc import Refusal, status

STATIC = Path(__file__).with_name("static")
COOKIE = "aitia-console"
MAX_UPLOAD_MB = 15  # so that it fits in one gRPC message, which any replica can answer
TOO_LARGE = f"that is more than the limit of {MAX_UPLOAD_MB} MB; gzip it, or use the command line"
_FORM_BYTES = 2**16
_HEADERS = {
    "content-security-policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "referrer-policy": "same-origin",
    "cache-control": "no-store",
}

Handler = Callable[["Visit"], Awaitable[Response]]


class FieldError(InputError):
    """Bad input, whose message goes beside one field."""

    def __init__(self, field: str, reason: str):
        super().__init__(reason)
        self.field = field


@cache
def edition() -> str:
    """Part of each static file's address, so that a browser may keep the file for good."""
    return hashlib.sha256(b"".join(file.read_bytes() for file in sorted(STATIC.iterdir()))).hexdigest()[:12]


@cache
def templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        auto_reload=False,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= wording.FILTERS
    environment.tests["refused"] = lambda value: isinstance(value, Refusal)
    environment.globals |= {"max_upload_mb": MAX_UPLOAD_MB, "too_large": TOO_LARGE, "path": path}
    environment.globals["static"] = f"/static/{edition()}"
    environment.globals["ui"] = environment.get_template("parts.html").module
    return environment


def path(*steps: str) -> str:
    return "".join(f"/{quote(step, safe='')}" for step in steps)


def _encode(name: str, values: Iterable[object]) -> str:
    return urlencode([(name, value) for value in values if value], safe="=:")


def redirect(url: str) -> Response:
    return RedirectResponse(url, 303)


def download(name: str, content: bytes | AsyncIterator[bytes], kind: str) -> Response:
    headers = {"content-disposition": f"attachment; filename*=utf-8''{quote(name, safe='')}"}
    if isinstance(content, bytes):
        return Response(content, headers=headers, media_type=kind)
    return StreamingResponse(content, headers=headers, media_type=kind)


class Visit:
    """One request. Templates see it as `visit`."""

    def __init__(self, host: Host, request: Request):
        self.host, self.request = host, request
        self.path, self.names = quote(request.scope["path"]), request.path_params
        self.look_at(request.query_params)
        self.caller: Caller = ANONYMOUS
        self.form = FormData()
        self.errors: dict[str, str] = {}  # by field
        self.code = 200
        self.tokens = host.router.guard.tokens
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        sealed = request.cookies.get(COOKIE, "")
        self._token = given.strip() if scheme else self.tokens.unseal(sealed, time.time())
        self.api = Api(host, self._token)

    def look_at(self, query: QueryParams) -> None:
        """Take these for the parameters of the address, which the page's links pass on."""
        self.query = query
        # Encoded once, as a page may have hundreds of links that repeat hundreds of findings.
        self._encoded = cache(lambda name: _encode(name, query.getlist(name)))

    def admit(self, role: Role) -> None:
        """The services check the token again. This spares them, and the console, a stranger's uploads."""
        shown = [f"Bearer {self._token}"] if self._token else []
        self.caller = self.host.router.guard.admit(shown, frozenset([Role.ANYONE if shown else role]))
        self.caller.require_role(frozenset([role]))

    def may(self, role: str) -> bool:
        return Role(role) in self.caller.roles

    def url(self, to: str = "", /, **changes: object) -> str:
        """This view, or that at another path, with some parameters changed. An empty one is left out."""
        parts = [self._encoded(name) for name in self.query if name not in changes]
        parts += [_encode(name, [value]) for name, value in changes.items()]
        query = "&".join(filter(None, parts))
        return (to or self.path) + (f"?{query}" if query else "")

    def number(self, name: str, default: int = 0) -> int:
        text = self.query.get(name) or str(default)
        if not (text.isascii() and text.isdigit() and len(text) < 10):
            raise InputError(f"{name} in the address is not a whole number: {text[:50]!r}")
        return int(text)

    def text(self, field: str) -> str:
        value = self.form.get(field, "")
        return value.strip() if isinstance(value, str) else ""

    async def files(self, field: str) -> list[tuple[str, bytes]]:
        uploads = [each for each in self.form.getlist(field) if isinstance(each, UploadFile)]
        return [(upload.filename, await upload.read()) for upload in uploads if upload.filename]

    async def read_form(self, uploads: bool) -> None:
        room = _FORM_BYTES + uploads * MAX_UPLOAD_MB * 2**20

        async def receive() -> Message:
            nonlocal room
            message = await self.request.receive()
            if (room := room - len(message.get("body", b""))) < 0:
                raise TooLarge(TOO_LARGE if uploads else "that is more text than this form takes")
            return message

        try:
            self.form = await Request(self.request.scope, receive).form(max_files=100, max_fields=100)
        except HTTPException as error:
            raise InputError(f"the form cannot be read: {error.detail}") from None

    def fail(self, field: str, error: Exception) -> None:
        refusal = status(error, "console")
        self.errors[error.field if isinstance(error, FieldError) else field] = str(refusal)
        self.code = web.http_status(error, refusal)

    def fragment(self, template: str, **values: Any) -> str:
        return templates().get_template(template).render(visit=self, now=time.time(), **values)

    def render(self, template: str, **values: Any) -> Response:
        # A browser logs each failed fetch as an error of the page, though the script shows what it says.
        scripted = "aitia-script" in self.request.headers
        return HTMLResponse(self.fragment(template, **values), 200 if scripted else self.code)


class Site:
    """Collects the routes."""

    def __init__(self, host: Host):
        self._host = host
        self.routes: list[Route] = []

    def page(self, pattern: str, show: Handler, role: Role = Role.READ) -> None:
        self._add(pattern, "GET", show, role)

    def action(
        self,
        pattern: str,
        act: Handler,
        show: Handler,
        field: str,
        role: Role = Role.OPERATE,
        *,
        uploads: bool = False,
    ) -> None:
        """A form's target. If it fails, `show` gives the page again, with the message beside `field`."""

        async def submit(visit: Visit) -> Response:
            try:
                await visit.read_form(uploads)
                return await act(visit)
            except AitiaError as error:
                visit.fail(field, error)
                return await show(visit)
            finally:
                await visit.form.close()

        self._add(pattern, "POST", submit, role)

    def _add(self, pattern: str, method: str, handle: Handler, role: Role) -> None:
        @allow(Role.ANYONE)  # the door knows no cookie, so `Visit.admit` checks the role
        async def endpoint(request: Request) -> Response:
            visit = Visit(self._host, request)
            try:
                visit.admit(role)
                response = await handle(visit)
            except Unauthenticated:
                back = visit.url() if method == "GET" else ""
                response = redirect(f"/sign-in?{urlencode({'next': back})}")
            except ClientDisconnect:
                raise
            except Exception as error:
                if isinstance(error, Forbidden):
                    self._host.router.guard.refused(pattern, error)
                visit.fail("page", error)
                response = visit.render("problem.html")
            response.headers.update(_HEADERS)
            return response

        self.routes.append(Route(pattern, endpoint, methods=[method]))
