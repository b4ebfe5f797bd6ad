"""The door of a process, for gRPC and HTTP alike: who calls, whether they may, and what they get."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from functools import cache
from operator import attrgetter
from pathlib import Path
from typing import Any

from google.protobuf.descriptor import Descriptor
from google.protobuf.message import Message

from aitia_services.runtime import logs
from aitia_services.runtime.access import ANONYMOUS, DOMAIN_FIELDS, Caller, Role, Unauthenticated
from aitia_services.runtime.audit import AuditLog
from aitia_services.runtime.config import ConfigFile
from aitia_services.runtime.domains import agent_name
from aitia_services.runtime.tls import Certificates
from aitia_services.runtime.tokens import Tokens

SHARED_LOG = "(process)"  # for what several agents of one process send without saying which; no agent's name
_LONGEST_CASE_ID = 200
_SYNC_SECONDS = 1.0
_SYNCS_PER_REFRESH = 5

log = logging.getLogger(__name__)


def case_of(request: Any) -> str:
    """The `case_id` of a request, or of a message directly inside it."""
    getter = _case_getter(request.DESCRIPTOR) if isinstance(request, Message) else None
    return getter(request)[:_LONGEST_CASE_ID] if getter else ""


@cache
def _case_getter(kind: Descriptor) -> Callable[[Message], str] | None:
    if "case_id" in kind.fields_by_name:
        return attrgetter("case_id")
    for field in kind.fields:
        if field.message_type and not field.is_repeated and "case_id" in field.message_type.fields_by_name:
            return attrgetter(f"{field.name}.case_id")
    return None


class Guard:
    def __init__(self, config: ConfigFile, data_dir: Path, agents_only: bool):
        self.tokens = Tokens(config, agents_only)
        self.certificates = Certificates(config)
        self.audit = AuditLog(data_dir, config.content.security.audit_days)
        self._repeated: dict[tuple[str, str], bytes] = {}

    def admit(self, authorization: Sequence[str], roles: frozenset[Role]) -> Caller:
        caller = self.tokens.identify(authorization)
        if caller is ANONYMOUS and Role.ANYONE not in roles:
            raise Unauthenticated("a token is needed, in the header `authorization: Bearer TOKEN`")
        caller.require_role(roles)
        return caller

    def named(self, domain: str) -> str:
        """The agent here that a domain's name means, however it is spelt. Any other name stays as it is."""
        agents = self.tokens.agents
        if domain in agents:
            return domain
        folded = agent_name(domain).casefold()
        return min((name for name in agents if name.casefold() == folded), default=domain)

    def refused(self, method: str, error: Exception) -> None:
        logs.seldom(log, (method, type(error).__name__), f"refused {method}: {error}")

    def answered(
        self,
        caller: Caller,
        roles: frozenset[Role],
        domain: str,
        method: str,
        case: str,
        answer: Message | None,
    ) -> None:
        """Record all that the manager is told. Of a domain's own readers, record who looked at what."""
        domain = domain and self.named(domain)
        # It may be left out where only one can be meant, and without a topology, any name will do.
        if not domain or (Role.READ in roles and domain not in self.tokens.agents):
            meant = list(filter(caller.sees, self.tokens.agents))
            domain = meant[0] if len(meant) == 1 else ""
        if domain not in self.tokens.agents:
            return
        if Role.MANAGER in roles:
            if answer is not None and answer.DESCRIPTOR.fields:  # a bare acknowledgement says nothing
                self.audit.record(domain, "manager", method, case, answer)
        elif Role.READ in roles:
            self.audit.record(domain, caller.name, method, case)

    def sending(self, to: str, method: str, request: Any) -> None:
        """Record a request by an agent that runs here. A heartbeat is recorded when it changes."""
        agents = self.tokens.agents
        values = [getattr(request, field, None) for field in ("initiator", *DOMAIN_FIELDS, "name")]
        names = [getattr(value, "name", value) for value in values]
        domain = next((name for name in names if isinstance(name, str) and name in agents), None)
        domain = domain or (min(agents) if len(agents) == 1 else SHARED_LOG)
        message = request if isinstance(request, Message) else None  # or else a stream
        beat = message.SerializeToString() if message and method.endswith("/Register") else b""
        if not beat or self._repeated.get((domain, to)) != beat:
            self.audit.record(domain, to, method, case_of(request), message)
        if beat:
            self._repeated[domain, to] = beat

    def refresh(self) -> None:
        self.tokens.refresh()
        self.certificates.refresh()

    async def upkeep(self) -> None:
        while True:
            for _ in range(_SYNCS_PER_REFRESH):
                await asyncio.sleep(_SYNC_SECONDS)
                if self.audit.unsynced:
                    await asyncio.to_thread(self.audit.sync)
            self.refresh()
