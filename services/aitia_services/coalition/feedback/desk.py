"""Taking verdicts, whichever way they come, and reading them back."""

import asyncio
from collections.abc import Callable, Iterable, Sequence
from functools import partial

import sqlalchemy as sa
from grpc import StatusCode
from prometheus_client import CollectorRegistry, Counter

from aitia.errors import AitiaError, InputError
from aitia_api.v1 import feedback_pb2 as pb
from aitia_services.coalition.feedback import store
from aitia_services.coalition.feedback.cases import JudgedCase
from aitia_services.coalition.feedback.incidents import Incidents, JudgedIncident
from aitia_services.coalition.store import CoalitionStore
from aitia_services.runtime.access import Caller, Forbidden
from aitia_services.runtime.audit import MANAGER_LOG, AuditLog
from aitia_services.runtime.database import Database
from aitia_services.runtime.feedback_wire import KINDS, VERDICTS
from aitia_services.runtime.rpc import Refusal
from aitia_services.runtime.wire import MAX_CASE_ID, MAX_REVISION

Outcome = pb.GiveFeedbackResponse | AitiaError
_Named = pb.Feedback | pb.GetFeedbackRequest

_RULED_AT_ONCE = 50  # each may have to ask the agents
_MAX_NAME = 1000
_MAX_NOTE = 2000


class Desk:
    def __init__(
        self,
        database: Database,
        cases: CoalitionStore,
        incidents: Incidents,
        audit: AuditLog,
        metrics: CollectorRegistry,
    ):
        self._database, self._cases, self._incidents, self._audit = database, cases, incidents, audit
        self._given = Counter("aitia_feedback", "Verdicts taken.", ["verdict", "outcome"], registry=metrics)
        for verdict in VERDICTS.values():
            self._given.labels(verdict, "new")

    async def give(self, verdicts: Sequence[pb.Feedback], caller: Caller) -> list[Outcome]:
        """Store them in one transaction, but for those that are refused."""
        rulings = await self.rule(verdicts, caller)
        passed = [it for it in rulings if isinstance(it, store.Ruling)]
        answers = iter(await self.put(passed, caller) if passed else ())
        return [next(answers) if isinstance(it, store.Ruling) else it for it in rulings]

    async def rule(self, verdicts: Sequence[pb.Feedback], caller: Caller) -> list[store.Ruling | AitiaError]:
        """Check and audit each verdict, or say why it is refused."""
        incidents = await self._incidents.find(_maybe_incidents(verdicts), caller)

        async def attempt(given: pb.Feedback) -> store.Ruling | AitiaError:
            try:
                return await self._rule(given, incidents.get(given.id), caller)
            except (InputError, Refusal, Forbidden) as error:
                return error

        rulings = []
        for first in range(0, len(verdicts), _RULED_AT_ONCE):
            rulings += await asyncio.gather(*map(attempt, verdicts[first : first + _RULED_AT_ONCE]))
        return rulings

    async def put(
        self,
        rulings: Sequence[store.Ruling],
        caller: Caller,
        first: Callable[[sa.Connection], None] = lambda connection: None,
    ) -> list[pb.GiveFeedbackResponse]:
        """`first` is a step of the same transaction."""

        def work(connection: sa.Connection) -> list[store.Taken]:
            first(connection)
            return store.put(rulings, connection)

        answers = []
        for held, repeated, replaced in await self._database.write(work):
            outcome = "repeated" if repeated else "replaced" if replaced else "new"
            self._given.labels(VERDICTS[held.feedback.verdict], outcome).inc()
            shown = visible(caller, held)
            answers.append(pb.GiveFeedbackResponse(feedback=shown, repeated=repeated, replaced=replaced))
        self._incidents.courier.news.set()
        return answers

    async def _rule(
        self, given: pb.Feedback, incident: JudgedIncident | None, caller: Caller
    ) -> store.Ruling:
        _check(given)
        if (subject := await self._choose(given, incident, caller)) is None:
            raise _not_found(given.id, given.kind)
        ruling = await subject.rule(given, caller)
        feedback = ruling.feedback
        agrees = (feedback.cause, feedback.resource) == (
            feedback.diagnosed_cause,
            feedback.diagnosed_resource,
        )
        if given.verdict == pb.VERDICT_CONFIRMED and not agrees:
            diagnosed = f"{feedback.diagnosed_cause} {feedback.diagnosed_resource}".strip()
            raise InputError(
                f"the first cause of {feedback.id!r} is {diagnosed}; to name another, correct it"
            )
        feedback.verdict = pb.VERDICT_CONFIRMED if agrees else given.verdict
        feedback.note, feedback.author = given.note, caller.name
        self._audit.record(MANAGER_LOG, caller.name, "FeedbackService/GiveFeedback", feedback.id, feedback)
        return ruling

    async def get(self, request: pb.GetFeedbackRequest, caller: Caller) -> pb.GetFeedbackResponse:
        _check_id(request.id, request.kind)
        incidents = await self._incidents.find(_maybe_incidents([request]), caller)
        if subject := await self._choose(request, incidents.get(request.id), caller):
            held = await self._database.read(partial(store.get, subject.key))
            return pb.GetFeedbackResponse(
                feedback=held and visible(caller, held), causes=await subject.causes()
            )
        for held in await self._database.read(partial(store.named, request.id)):  # past its retention
            if request.kind in (0, held.feedback.kind) and (shown := visible(caller, held)):
                return pb.GetFeedbackResponse(feedback=shown)
        raise _not_found(request.id, request.kind)

    async def _choose(
        self, named: _Named, incident: JudgedIncident | None, caller: Caller
    ) -> JudgedCase | JudgedIncident | None:
        if named.kind == pb.FEEDBACK_KIND_INCIDENT:
            return incident
        case = await JudgedCase.find(self._cases, named.id, caller)
        if named.kind == pb.FEEDBACK_KIND_CASE:
            return case
        if case and incident:
            raise InputError(f"{named.id!r} is both an incident and a case; give its kind")
        return case or incident


def _maybe_incidents(named: Iterable[_Named]) -> set[str]:
    return {it.id for it in named if it.kind != pb.FEEDBACK_KIND_CASE}


def visible(caller: Caller, held: store.Held) -> pb.Feedback | None:
    """A token for some domains gets no cause that lies inside another, and no note on others' diagnoses."""
    feedback = held.feedback
    if not caller.sees(*feedback.agents):
        return None
    if not all(map(caller.sees, held.holders)):
        feedback.cause = feedback.resource = feedback.diagnosed_cause = feedback.diagnosed_resource = ""
    if not all(map(caller.sees, [*held.holders, *feedback.agents])) and feedback.author != caller.name:
        feedback.note = ""
    return feedback


def _check_id(name: str, kind: int) -> None:
    if not (0 < len(name) <= MAX_CASE_ID and name.isprintable()):
        raise InputError(f"the id of an incident or a case is 1 to {MAX_CASE_ID} printable characters")
    if kind and kind not in KINDS:
        raise InputError("the kind is incident or case")


def _check(given: pb.Feedback) -> None:
    _check_id(given.id, given.kind)
    given.cause, given.resource = given.cause.strip(), given.resource.strip()
    if not given.verdict and given.cause:
        given.verdict = pb.VERDICT_CORRECTED
    if given.verdict not in VERDICTS:
        raise InputError("give a verdict: confirmed, corrected or no_fault")
    if given.verdict == pb.VERDICT_CORRECTED and not given.cause:
        raise InputError("a correction needs the true cause")
    if given.verdict == pb.VERDICT_NO_FAULT and (given.cause or given.resource):
        raise InputError("where there was no fault, there is no cause or resource to name")
    if not all(len(name) <= _MAX_NAME and name.isprintable() for name in (given.cause, given.resource)):
        raise InputError(f"a cause or a resource is at most {_MAX_NAME:,} printable characters")
    if len(given.note) > _MAX_NOTE:
        raise InputError(f"a note is at most {_MAX_NOTE:,} characters")
    given.revision = min(given.revision, MAX_REVISION - 1)


def _not_found(name: str, kind: int) -> Refusal:
    return Refusal(StatusCode.NOT_FOUND, f"there is no {KINDS.get(kind, 'incident or case')} {name!r}")
