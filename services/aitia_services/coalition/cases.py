"""The life of a case at the manager: argue it, store what changed, and revise it when an agent returns."""

import asyncio
import logging
import time
import uuid
from contextlib import suppress
from weakref import WeakValueDictionary

from grpc import StatusCode
from prometheus_client import CollectorRegistry, Counter, Histogram

from aitia.argumentation import Absence, Dialogue, Settings
from aitia.argumentation import Diagnosis as Conclusion
from aitia.argumentation.agents import check_name
from aitia.errors import AitiaError
from aitia_api.v1.argumentation_pb2 import ABSENCE_UNSPECIFIED
from aitia_api.v1.coalition_pb2 import DiagnoseRequest
from aitia_api.v1.diagnosis_pb2 import Diagnosis
from aitia_services.coalition.feedback.combination import Combination
from aitia_services.coalition.registry import Registry
from aitia_services.coalition.rounds import drive
from aitia_services.coalition.store import CoalitionStore, Stored, Superseded
from aitia_services.runtime import logs, wire
from aitia_services.runtime.database import StoreError
from aitia_services.runtime.rpc import SECONDS_BUCKETS, Call, Refusal

MAX_OPEN_CASES = 256
_ATTEMPTS = 20
_SHARE_FOR_ARGUING = 0.8  # of the caller's time; the rest is for the commit and the way back
_PASSING = (Absence.TIMEOUT, Absence.UNREACHABLE)  # absences that may end by themselves
_OUTCOME = (
    "causes",
    "partial",
    "participants",
    "dissenters",
    "missing",
    "evidence",
    "disputes",
    "unknown_states",
)

log = logging.getLogger(__name__)


class _Metrics:
    def __init__(self, registry: CollectorRegistry):
        stored = Counter("aitia_diagnoses", "Revisions stored.", ["outcome"], registry=registry)
        self.stored = {outcome: stored.labels(outcome) for outcome in ("complete", "partial")}
        self.absences = Counter(
            "aitia_absences", "Agents missing from a dialogue.", ["reason"], registry=registry
        )
        self.rounds = Histogram(
            "aitia_dialogue_rounds",
            "Rounds per dialogue.",
            registry=registry,
            buckets=(1, 2, 3, 4, 6, 10, 20),
        )
        self.seconds = Histogram(
            "aitia_diagnosis_seconds",
            "Time to argue and store a case.",
            registry=registry,
            buckets=SECONDS_BUCKETS,
        )


class Cases:
    def __init__(
        self,
        store: CoalitionStore,
        registry: Registry,
        combination: Combination,
        deadline: float,
        metrics: CollectorRegistry,
    ):
        self.stored = asyncio.Event()  # set, and replaced, at each commit
        self._store = store
        self._registry = registry
        self._combination = combination
        self._deadline = deadline
        self._metrics = _Metrics(metrics)
        self._open = 0
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._returned: set[str] = set()
        self._someone_returned = asyncio.Event()

    async def diagnose(self, request: DiagnoseRequest, call: Call) -> Diagnosis:
        case = request.case_id or uuid.uuid4().hex
        wire.check_case_id(case)
        for name in filter(None, (*request.unreached, request.initiator)):
            check_name(name)
        if self._open >= MAX_OPEN_CASES:
            raise Refusal(
                StatusCode.RESOURCE_EXHAUSTED, f"{MAX_OPEN_CASES} cases are being argued; ask again"
            )
        self._open += 1
        try:
            # One dialogue per case at a time, so that the later one sees the later findings.
            async with self._locks.setdefault(case, asyncio.Lock()):
                with logs.about(case), self._metrics.seconds.time():
                    for _ in range(_ATTEMPTS):
                        with suppress(Superseded):
                            return await self._revise(case, request, call)
            raise Refusal(StatusCode.ABORTED, f"other managers keep revising case {case!r}; ask again")
        finally:
            self._open -= 1

    def heard_from(self, agent: str) -> None:
        self._returned.add(agent)
        self._someone_returned.set()

    async def catch_up(self) -> None:
        """For ever: argue again the cases that an agent missed, once it is heard from."""
        while await self._someone_returned.wait():
            self._someone_returned.clear()
            while self._returned:
                agent = self._returned.pop()
                try:
                    await self._revise_missed(agent)
                except StoreError:
                    pass  # until the next heartbeat
                except AitiaError as error:
                    log.warning("cannot revise the cases that %s missed: %s", agent, error)

    async def _revise_missed(self, agent: str) -> None:
        cases = await self._store.missed_by(agent)
        for case in cases:
            diagnosis = await self.diagnose(DiagnoseRequest(case_id=case, initiator=agent), Call())
            if wire.ABSENCE_OF.get(diagnosis.missing.get(agent, ABSENCE_UNSPECIFIED)) in _PASSING:
                return  # until its next heartbeat
        if cases:
            self._returned.add(agent)

    async def _revise(self, case: str, request: DiagnoseRequest, call: Call) -> Diagnosis:
        previous = await self._store.latest(case) if request.case_id else None
        standing = _merged(previous.request if previous else DiagnoseRequest(), request)
        same = previous if previous and previous.request == standing else None
        # Agents that get their findings together all ask, and the first dialogue has heard them all.
        if same and request.heard and request.heard.items() <= same.heard.items():
            return await self._shown(same, request)
        settings, version = await self._combination.current()
        conclusion, received = await self._argue(case, standing, request.initiator, settings, call)
        if not (previous or conclusion.participants or conclusion.missing):
            raise Refusal(
                StatusCode.FAILED_PRECONDITION, f"every agent declined the subject {standing.subject!r}"
            )
        diagnosis, heard = wire.put_diagnosis(conclusion), _heard(conclusion, received)
        if same and _same_outcome(same.diagnosis, diagnosis):
            await self._store.confirm(same._replace(heard=heard), time.time())
            return await self._shown(same, request)
        diagnosis.combination_version = version
        for (agent, _), response in received.items():
            if response.reply.HasField("argument"):
                diagnosis.model_versions[agent] = response.model_version
        diagnosis.revision = previous.diagnosis.revision + 1 if previous else 1
        diagnosis.create_time.FromNanoseconds(time.time_ns())
        transcript = Diagnosis()
        wire.put_transcript(conclusion, transcript, received)
        awaited = [
            a for a, why in conclusion.missing.items() if why in _PASSING and a not in standing.unreached
        ]
        standing.heard.update(heard)
        await self._store.add(previous, standing, diagnosis, transcript.SerializeToString(), awaited)
        self._announce(diagnosis)
        if request.with_transcript:
            diagnosis.MergeFrom(transcript)
        return diagnosis

    async def _shown(self, stored: Stored, request: DiagnoseRequest) -> Diagnosis:
        diagnosis = stored.diagnosis
        whole = request.with_transcript and await self._store.get(diagnosis.case_id, diagnosis.revision)
        return whole or diagnosis

    def _announce(self, diagnosis: Diagnosis) -> None:
        self.stored.set()
        self.stored = asyncio.Event()
        self._metrics.stored["partial" if diagnosis.partial else "complete"].inc()
        log.info("stored revision %d%s", diagnosis.revision, ", which is partial" * diagnosis.partial)

    async def _argue(
        self, case: str, standing: DiagnoseRequest, initiator: str, settings: Settings, call: Call
    ) -> tuple[Conclusion, wire.Received]:
        await self._registry.refresh()
        invited = self._registry.invited(*standing.unreached, *filter(None, [initiator]))
        if not invited:
            raise Refusal(StatusCode.FAILED_PRECONDITION, "no agent is registered")
        dialogue = Dialogue(case, invited, settings, dict(standing.evidence), standing.subject)
        limit = Call.within(min(self._deadline, call.remaining() * _SHARE_FOR_ARGUING))
        received = await drive(dialogue, self._registry, standing.unreached[:], limit)
        conclusion = dialogue.diagnosis()
        self._metrics.rounds.observe(conclusion.rounds)
        for absence in conclusion.missing.values():
            self._metrics.absences.labels(absence).inc()
        return conclusion, received


def _heard(conclusion: Conclusion, received: wire.Received) -> dict[str, int]:
    """The stamp of each agent that had its whole say, unless its replicas argued from different findings."""
    stamps = {agent: response.findings_stamp for (agent, _), response in received.items()}
    mixed = {agent for (agent, _), response in received.items() if response.findings_stamp != stamps[agent]}
    return {} if conclusion.cut else {a: stamps[a] for a in stamps.keys() - mixed - conclusion.missing.keys()}


def _merged(earlier: DiagnoseRequest, request: DiagnoseRequest) -> DiagnoseRequest:
    """What stands of a case after one more request."""
    evidence = {**earlier.evidence, **request.evidence}
    # An agent speaks only for itself, while a tool that reports to all of them gives the whole list.
    unreached = set(earlier.unreached) - {request.initiator} if request.initiator else set(request.unreached)
    return DiagnoseRequest(
        evidence={name: value for name, value in evidence.items() if value},
        subject=request.subject or earlier.subject,
        unreached=sorted(filter(None, unreached)),
    )


def _same_outcome(one: Diagnosis, other: Diagnosis) -> bool:
    return all(getattr(one, field) == getattr(other, field) for field in _OUTCOME)
