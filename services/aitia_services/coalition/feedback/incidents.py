"""Verdicts on incidents. Only an agent knows its resources, so the manager asks, by an alias."""

import asyncio
from collections.abc import Collection, Iterable, Mapping
from functools import cache, partial
from typing import NamedTuple

import sqlalchemy as sa
from grpc import StatusCode

from aitia.errors import AitiaError, InputError, unknown
from aitia.fragments.library import Library
from aitia.incidents.records import UNEXPLAINED
from aitia.names import fold
from aitia_api.v1 import feedback_pb2 as pb
from aitia_api.v1 import incident_pb2
from aitia_api.v1.coalition_pb2 import Agent
from aitia_api.v1.incident_pb2 import Incident
from aitia_services.coalition.feedback.courier import Courier
from aitia_services.coalition.feedback.store import Mark, Ruling
from aitia_services.coalition.incidents import queries
from aitia_services.coalition.registry import Registry
from aitia_services.runtime.access import Caller
from aitia_services.runtime.database import Database
from aitia_services.runtime.incident_wire import fault_alias
from aitia_services.runtime.rpc import Refusal

_FIND_SECONDS = 3.0
_VAGUE = ("domain_fault", "neighbour_fault")  # these say only where the cause lies


class Incidents(NamedTuple):
    database: Database
    registry: Registry
    courier: Courier

    async def revision(self, name: str, number: int, caller: Caller) -> Incident | None:
        found = await self.database.read(partial(queries.revisions, name, number and number + 1, 1))
        return queries.visible(caller, found[0]) if found and number in (0, found[0].revision) else None

    async def find(self, names: Collection[str], caller: Caller) -> dict[str, "JudgedIncident"]:
        """Those that exist, by name."""

        def read(connection: sa.Connection) -> list[tuple[str, Incident]]:
            return [(name, it) for name in names for it in queries.revisions(name, 0, 1, connection)]

        entries = (entry.agent for entry in self.registry.registered.values())
        agents = {a.name: a for a in entries if a.correlates and caller.sees(a.name)}
        return {
            name: JudgedIncident(self, shown, agents, caller)
            for name, latest in (await self.database.read(read) if names else ())
            if (shown := queries.visible(caller, latest))
        }


@cache
def _built_in() -> list[str]:
    return [name for name, kind in Library.load().kinds.items() if kind == "fault"]


class JudgedIncident:
    def __init__(self, incidents: Incidents, latest: Incident, agents: Mapping[str, Agent], caller: Caller):
        self.key = f"incident/{latest.id}"
        self._incidents, self._latest, self._agents = incidents, latest, agents
        self._gone = set(filter(caller.sees, latest.domains)) - self._agents.keys()

    async def causes(self) -> list[str]:
        names = {cause for agent in self._agents.values() for cause in agent.causes}
        names.update(cause.cause for cause in self._latest.causes)
        names.update(await asyncio.to_thread(_built_in) if self._gone else ())
        return [*sorted(names - {UNEXPLAINED, *_VAGUE}), UNEXPLAINED]

    async def rule(self, given: pb.Feedback, caller: Caller) -> Ruling:
        incident = await self._judged(given.revision, caller)
        first, owner = incident.causes[0], incident.domains[0]
        # It has one verdict, so an early revision with another cause gives a token no more say.
        if not (caller.sees(owner) and caller.sees(self._latest.domains[0])):
            caller.require_every_domain("judge an incident whose cause lies in another")
        cause, resource = await self._truth(given, incident)
        right = (cause, resource.casefold()) == (first.cause, first.resource.casefold())
        fault = fault_alias(cause, resource) if resource and cause not in _VAGUE else ""
        holders, unasked = {owner} if right else set(), set[str]()
        if fault:
            answers = await self._ask(fault, incident.domains[1:] if right else [*self._agents, *self._gone])
            holders |= {name for name, known in answers.items() if known}
            unasked = {name for name, known in answers.items() if known is None}
            if not (holders or unasked):
                raise InputError(f"no domain has a {resource!r} that {cause} could strike")
        feedback = pb.Feedback(
            id=incident.id,
            kind=pb.FEEDBACK_KIND_INCIDENT,
            cause=cause,
            resource=resource,
            revision=incident.revision,
            diagnosed_cause=first.cause,
            diagnosed_resource=first.resource,
            agents=incident.domains,
        )
        # Where nobody could be asked, the only domain that is in question must hold it.
        at_fault = holders or (unasked if len(unasked) == 1 else set())
        marks = [
            Mark(
                name, True, first.cause * (name == owner), right and name == owner, cause * (name in at_fault)
            )
            for name in {*incident.domains, *at_fault}
        ]
        lessons = [
            (
                part.domain,
                pb.Lesson(
                    key=part.id,
                    id=part.id,
                    no_cause=not resource,
                    fault=fault if part.domain in holders | unasked else "",
                    as_diagnosed=cause in _VAGUE and part.domain == owner,
                ),
            )
            for part in self._latest.parts  # all of them, or some would keep a verdict that this replaces
        ]
        named = [owner] if not fault or owner in holders else [owner, *(holders or unasked)]
        return Ruling(self.key, feedback, marks, lessons, holders=named)

    async def _judged(self, revision: int, caller: Caller) -> Incident:
        latest = self._latest
        if latest.state == incident_pb2.INCIDENT_STATE_MERGED:
            reason = f"{latest.id} was merged into {latest.other}; give the verdict on that one"
            raise Refusal(StatusCode.FAILED_PRECONDITION, reason)
        if latest.state == incident_pb2.INCIDENT_STATE_RETRACTED:
            raise Refusal(
                StatusCode.FAILED_PRECONDITION, f"{latest.id} was retracted, so it takes no verdict"
            )
        incident = await self._incidents.revision(latest.id, revision, caller) if revision else latest
        if incident is None:
            raise Refusal(StatusCode.NOT_FOUND, f"incident {latest.id} has no revision {revision}")
        return incident

    async def _truth(self, given: pb.Feedback, incident: Incident) -> tuple[str, str]:
        """The cause and its resource, spelt as in the incident if they are among its alternatives."""
        first = incident.causes[0]
        if given.verdict == pb.VERDICT_NO_FAULT:
            return "", ""
        cause = await self._spelt(given.cause, first.cause) if given.cause else first.cause
        if cause == UNEXPLAINED:
            return cause, ""
        listed, resource = [c for c in incident.causes if c.cause == cause], given.resource
        if resource:
            listed = [
                c for c in listed if resource.casefold() in (c.resource.casefold(), c.resource_id.casefold())
            ]
        elif given.verdict == pb.VERDICT_CONFIRMED:
            listed = listed[:1]
        if len(listed) == 1:
            return cause, listed[0].resource
        if not resource:
            choice = f", such as {' or '.join(c.resource for c in listed[:3])}" if listed else ""
            raise InputError(f"name the resource that {cause} struck{choice}")
        if cause in _VAGUE:
            raise InputError(f"{cause} can only be confirmed; name the cause itself")
        return cause, resource

    async def _spelt(self, cause: str, diagnosed: str) -> str:
        known = {fold(name): name for name in [*await self.causes(), diagnosed]}
        if fold(cause) not in known:
            raise unknown("cause", cause, known.values())
        return known[fold(cause)]

    async def _ask(self, fault: str, names: Iterable[str]) -> dict[str, bool | None]:
        """Whether each domain has the fault; None where its agent cannot be asked."""

        async def ask(name: str) -> tuple[str, bool | None]:
            request = pb.FindFaultRequest(agent=name, fault=fault)
            try:
                answer = await self._incidents.courier.ask(
                    name, lambda stub: stub.FindFault(request, timeout=_FIND_SECONDS)
                )
            except AitiaError:
                return name, None
            return name, answer.known

        return dict(await asyncio.gather(*map(ask, names)))
