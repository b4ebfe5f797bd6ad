"""The options of a command that talks to a server. A token is never an argument, which `ps` would show."""

import inspect
import os
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer

from aitia.errors import AitiaError, InputError
from aitia.files import read_text

if TYPE_CHECKING:
    from grpc.aio import AioRpcError

    from aitia_api.client import Client

_Result = TypeVar("_Result")


def check_text(*arguments: str) -> None:
    """A terminal in another encoding gives bytes that no message can hold."""
    for text in arguments:
        try:
            text.encode()
        except UnicodeEncodeError:
            raise InputError(f"{text!a} is not UTF-8 text") from None


def _file(name: str, text: str) -> typer.models.OptionInfo:
    variable = "AITIA_" + name.upper().replace("-", "_")
    option: typer.models.OptionInfo = typer.Option(
        f"--{name}", metavar="FILE", envvar=variable, help=text, rich_help_panel="With --server"
    )
    return option


ServerOption = Annotated[
    str, typer.Option(metavar="HOST:PORT", envvar="AITIA_SERVER", help="The coalition manager's gRPC port.")
]
TokenFileOption = Annotated[Path | None, _file("token-file", "Holds your token; or set AITIA_TOKEN.")]
CaOption = Annotated[Path | None, _file("ca", "Use TLS, and trust this authority.")]
CertificateOption = Annotated[Path | None, _file("certificate", "Your certificate, for mutual TLS.")]
KeyOption = Annotated[Path | None, _file("key", "Its key.")]
PlaintextFlag = Annotated[
    bool, typer.Option("--plaintext", help="No TLS, even beyond loopback.", rich_help_panel="With --server")
]


@dataclass(frozen=True)
class Connection:
    server: ServerOption = "127.0.0.1:7470"
    token_file: TokenFileOption = None
    ca: CaOption = None
    certificate: CertificateOption = None
    key: KeyOption = None
    plaintext: PlaintextFlag = False

    def client(self, timeout: float) -> "Client":
        from aitia_api.channels import TOKEN_PATTERN, TOKEN_RULE
        from aitia_api.client import Client
        from aitia_services.runtime import addresses
        from aitia_services.runtime.tls import read_transport

        addresses.split(self.server)
        if self.plaintext and (self.ca or self.certificate):
            raise InputError("give either --plaintext or the files for TLS")
        token = (read_text(self.token_file) if self.token_file else os.environ.get("AITIA_TOKEN", "")).strip()
        if (token or self.token_file) and not TOKEN_PATTERN.fullmatch(token):
            raise InputError(TOKEN_RULE, file=self.token_file or "AITIA_TOKEN")
        transport = read_transport(self.ca, self.certificate, self.key, False if self.plaintext else None)
        return Client(self.server, timeout, token=token, transport=transport)

    def run(self, work: Callable[["Client"], Awaitable[_Result]], timeout: float = 30) -> _Result:
        """Talk to the manager, and put its refusals in the user's terms."""
        import asyncio

        from grpc.aio import AioRpcError

        async def talk() -> _Result:
            async with self.client(timeout) as client:
                return await work(client)

        try:
            return asyncio.run(talk())
        except AioRpcError as error:
            raise self.failure(error) from None

    def failure(self, error: "AioRpcError") -> AitiaError:
        """An `InputError` if it is the request that is at fault."""
        from aitia_api.channels import explain

        code, details = error.code().name, error.details() or ""
        if code == "UNAUTHENTICATED":
            return InputError(
                f"{self.server} needs a token that it knows; give --token-file, or set AITIA_TOKEN"
            )
        if code in ("INVALID_ARGUMENT", "NOT_FOUND", "FAILED_PRECONDITION", "PERMISSION_DENIED"):
            return InputError(details)
        if explain(error) != code:
            return AitiaError(f"cannot connect to {self.server}: {explain(error)}")
        if code == "UNIMPLEMENTED" or (code == "UNAVAILABLE" and "connect" in details):
            return AitiaError(f"no coalition manager answers at {self.server}; is `aitia serve` running?")
        return AitiaError(f"{self.server}: {details} ({code})")


def connected(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the fields of `Connection` as options, in place of its parameter `connection`.

    A command for which a server is only one way to work declares `server` itself.
    """
    own, fields = dict(inspect.signature(command).parameters), inspect.signature(Connection).parameters
    del own["connection"]

    @wraps(command)
    def run(**given: Any) -> None:
        connection = Connection(**{name: given[name] for name in fields})
        command(connection=connection, **{name: given[name] for name in own})

    options = [*own.values(), *(field for name, field in fields.items() if name not in own)]
    run.__signature__ = inspect.Signature(options)  # type: ignore[attr-defined]
    run.__annotations__ = {option.name: option.annotation for option in options}
    return run
