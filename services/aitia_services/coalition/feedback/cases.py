"""Verdicts on the diagnoses of cases."""

from collections.abc import Mapping, Set
from typing import Self

from grpc import StatusCode

from aitia.argumentation.diagnosis import UNEXPLAINED
from aitia.argumentation.evidence import canonical
from aitia.errors import InputError, unknown
from aitia_api.v1 import feedback_pb2 as pb
from aitia_api.v1.diagnosis_pb2 import Cause, Diagnosis
from aitia_services.coalition.feedback.combination import lesson_of
from aitia_services.coalition.feedback.store import Mark, Ruling
from aitia_services.coalition.store import CoalitionStore
from aitia_services.runtime import wire
from aitia_services.runtime.access import Caller
from aitia_services.runtime.rpc import Refusal
from aitia_services.runtime.visibility import took_part


class JudgedCase:
    def __init__(self, store: CoalitionStore, latest: Diagnosis, opened: int):
        # The id of a case that has expired may be used again.
        self.key = f"case/{latest.case_id}/{opened}"
        self._store, self._latest = store, latest

    @classmethod
    async def find(cls, store: CoalitionStore, name: str, caller: Caller) -> Self | None:
        latest = await store.get(name)
        if latest is None or not took_part(caller, latest):
            return None
        first = latest if latest.revision == 1 else await store.get(name, 1) or latest
        return cls(store, latest, first.create_time.ToMicroseconds())

    async def causes(self) -> list[str]:
        return list(_choices(self._latest))

    async def rule(self, given: pb.Feedback, caller: Caller) -> Ruling:
        diagnosis = await self._store.get(given.id, given.revision) if given.revision else self._latest
        if diagnosis is None:
            raise Refusal(StatusCode.NOT_FOUND, f"case {given.id!r} has no revision {given.revision}")
        # A case has one verdict, so an early revision with fewer agents gives a token no more say.
        concerned = {name for d in (diagnosis, self._latest) for name in (*d.participants, *d.missing)}
        if not all(map(caller.sees, concerned)):
            caller.require_every_domain("judge a case that others took part in or were missing from")
        if given.resource:
            raise InputError(f"{given.id!r} is a case, whose causes have no resource")
        choices, truth = _choices(diagnosis), Cause()
        if given.verdict != pb.VERDICT_NO_FAULT:
            truth = _chosen(given.cause, choices) if given.cause else diagnosis.causes[0]
        feedback = pb.Feedback(
            id=given.id,
            kind=pb.FEEDBACK_KIND_CASE,
            cause=next((name for name, cause in choices.items() if cause == truth), ""),
            revision=diagnosis.revision,
            diagnosed_cause=next(iter(choices)),
            agents=diagnosis.participants,
        )
        return self._ruling(feedback, diagnosis, truth, concerned)

    def _ruling(self, feedback: pb.Feedback, diagnosis: Diagnosis, truth: Cause, agents: Set[str]) -> Ruling:
        last = {e.reply.agent: e.reply for e in diagnosis.transcript if e.reply.HasField("argument")}
        spelt = {canonical(cause.cause): cause.cause for cause in diagnosis.causes}
        subject, marks = canonical(truth.variable or diagnosis.causes[0].variable), []
        for agent, reply in last.items():
            proposals = [p for p in reply.argument.proposals if [*map(canonical, p.variables)] == [subject]]
            top = wire.get_statement(proposals[0]).top()[0] if proposals else ""
            named = spelt.get(canonical(top), top)
            marks.append(Mark(agent, False, named, bool(named) and named == truth.cause, truth.cause))
        lesson, example = pb.Lesson(key=self.key, id=feedback.id, no_cause=not truth.variable), None
        if truth.variable:
            lesson.MergeFrom(
                pb.Lesson(variable=truth.variable, cause=truth.cause, evidence=diagnosis.evidence)
            )
            example = lesson_of([last[agent] for agent in sorted(last)], diagnosis.evidence, truth)
        # One that was missing may hold findings, and has most to learn if its model ruled them out.
        lessons = [(agent, lesson) for agent in agents]
        return Ruling(self.key, feedback, marks, lessons, example=example)


def _choices(diagnosis: Diagnosis) -> dict[str, Cause]:
    """By what an operator calls it, best first: `VARIABLE=STATE` where there are several variables."""
    several = len({cause.variable for cause in diagnosis.causes}) > 1
    choices = {f"{c.variable}={c.cause}" if several else c.cause: c for c in diagnosis.causes}
    choices.setdefault(UNEXPLAINED, Cause(cause=UNEXPLAINED))
    return choices


def _chosen(name: str, choices: Mapping[str, Cause]) -> Cause:
    alike = [c for full, c in choices.items() if canonical(name) in (canonical(full), canonical(c.cause))]
    if name not in choices and len(alike) != 1:
        raise unknown("cause", name, choices)
    return choices.get(name) or alike[0]
