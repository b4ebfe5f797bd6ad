"""JSON over HTTP from one server. A request, and so its token, never goes to any other."""

from collections.abc import Mapping
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError
from urllib.parse import urljoin, urlsplit
from urllib.request import HTTPRedirectHandler, ProxyHandler, Request, build_opener

import msgspec

from aitia.errors import AitiaError, InputError, located
from aitia.files import MAX_FILE_BYTES, unpack
from aitia_api.channels import is_loopback

TIMEOUT_SECONDS = 60
_MAX_REDIRECTS = 5


class Unavailable(AitiaError):
    """The server could not be reached, or failed. Trying again may help."""


class NotFound(InputError):
    pass


class _NoRedirects(HTTPRedirectHandler):
    def redirect_request(self, *arguments: Any, **options: Any) -> None:
        return None


def _origin(url: str) -> tuple[str, str, int]:
    try:
        parts = urlsplit(url)
        port = parts.port or (443 if parts.scheme == "https" else 80)
    except ValueError as error:
        raise InputError(f"not a valid URL: {error}") from None
    if parts.username or parts.password:
        raise InputError("a URL must not hold a user name or a password; give a token instead")
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise InputError(f"{url!r} is not an http or https URL")
    return parts.scheme, parts.hostname, port


class _Peer:
    def __init__(self, url: str, authorization: str, allow_http: bool):
        """`allow_http` lets the `Authorization` header cross the network unencrypted."""
        self._origin = scheme, host, _ = _origin(url)
        if not (authorization.isascii() and authorization.isprintable()):
            raise InputError("the token must be one line of plain characters")
        if authorization and scheme == "http" and not (allow_http or is_loopback(host)):
            raise InputError(
                "the token would travel unencrypted; use https, or else --allow-http or `allow_http: true`"
            )
        self._headers = {"Accept": "application/json"}
        if authorization:
            self._headers["Authorization"] = authorization
        # A proxy only tunnels https, but it would read the token in plain http.
        self._opener = build_opener(_NoRedirects, ProxyHandler(None if scheme == "https" else {}))


class Receiver(_Peer):
    """Takes JSON by POST at one URL. Errors leave out its path and query, which may be secrets."""

    def __init__(
        self, url: str, authorization: str = "", allow_http: bool = False, timeout: float = TIMEOUT_SECONDS
    ):
        super().__init__(url, authorization, allow_http)
        if not (url.isascii() and url.isprintable()) or " " in url:
            raise InputError("a URL must have its spaces and special characters percent-encoded")
        self.url, self._timeout = url, timeout
        self._name = "{}://{}:{}".format(*self._origin)

    def post(self, body: bytes, headers: Mapping[str, str] | None = None) -> None:
        """Raises `Unavailable` if the server is down or busy, and `InputError` if it refuses this body."""
        request = Request(
            self.url, body, {**self._headers, "Content-Type": "application/json", **(headers or {})}
        )
        try:
            self._opener.open(request, timeout=self._timeout).close()
        except HTTPError as answer:
            answer.close()
            kind = Unavailable if answer.code in (429, 502, 503, 504) else InputError
            raise kind(f"{self._name} answered HTTP {answer.code}") from None
        except (OSError, HTTPException, UnicodeError) as error:
            raise Unavailable(f"cannot reach {self._name}: {getattr(error, 'reason', error)}") from None


class Server(_Peer):
    def __init__(self, url: str, authorization: str = "", allow_http: bool = False):
        super().__init__(url, authorization, allow_http)
        self.url = urlsplit(url)._replace(query="", fragment="").geturl().rstrip("/")
        self._headers["Accept-Encoding"] = "gzip"

    def get(self, path: str) -> Any:
        url = f"{self.url}/{path}"
        with located(url.partition("?")[0]):
            try:
                return msgspec.json.decode(unpack(self._fetch(url)))
            except (msgspec.DecodeError, RecursionError):
                raise InputError("the answer is not JSON; is this the right address?") from None

    def _fetch(self, url: str) -> bytes:
        for _ in range(_MAX_REDIRECTS):
            try:
                with self._opener.open(
                    Request(url, headers=self._headers), timeout=TIMEOUT_SECONDS
                ) as answer:
                    return bytes(answer.read(MAX_FILE_BYTES + 1))
            except HTTPError as answer:
                with answer:
                    url = self._redirected(url, answer)
            except (OSError, HTTPException, UnicodeError) as error:
                raise Unavailable(f"cannot reach {self.url}: {getattr(error, 'reason', error)}") from None
        raise InputError("too many redirects")

    def _redirected(self, url: str, answer: HTTPError) -> str:
        status = f"HTTP {answer.code}"
        if answer.code >= 500 or answer.code == 429:
            raise Unavailable(f"{self.url} answered {status}")
        if answer.code in (401, 403):
            sent = "Authorization" in self._headers
            raise InputError(
                f"{status}: " + ("the token is wrong or may not read this" if sent else "a token is needed")
            )
        if answer.code >= 400 or not answer.headers.get("Location"):
            raise (NotFound if answer.code == 404 else InputError)(f"{status}; is this the right address?")
        target = urljoin(url, answer.headers["Location"])
        if (origin := _origin(target)) != self._origin:
            raise InputError(
                "redirected to {}://{}:{}, which is not followed; give that address if you trust it".format(
                    *origin
                )
            )
        return target
