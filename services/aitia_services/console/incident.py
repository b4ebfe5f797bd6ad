"""One incident. The manager gives the conclusion, and each domain's agent its own share of the details."""

import asyncio
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from grpc import StatusCode
from starlette.responses import Response

from aitia.alarms.times import iso
from aitia.errors import InputError
from aitia_api.v1 import alarm_pb2, explanation_pb2, feedback_pb2
from aitia_api.v1 import incident_pb2 as pb
from aitia_services.console import arguments, charts, scene, sheets, timeline
from aitia_services.console.api import attempt
from aitia_services.console.incidents import locate
from aitia_services.console.visits import FieldError, Site, Visit, download, path, redirect
from aitia_services.runtime.incident_wire import seconds
from aitia_services.runtime.rpc import Refusal

_ALARMS_A_PAGE = 100
# A page that keeps itself current fetches every alarm again, on its agent's time, so a large one rests first.
_ALARMS_A_SECOND, _LONGEST_REST = 500, 60
_DEVICES = 1000
_LOCATE_SECONDS = 1
_EXPLAIN_SECONDS = 1  # the page does not wait for longer, but asks again
_RESULT_SECONDS = 30
_VERDICTS = {
    "confirm": feedback_pb2.VERDICT_CONFIRMED,
    "correct": feedback_pb2.VERDICT_CORRECTED,
    "no fault": feedback_pb2.VERDICT_NO_FAULT,
}


class Alarm(NamedTuple):
    time: float
    domain: str
    device: str
    resource: str
    type: str
    qualifier: str
    severity: str


@dataclass
class Shares:
    """What the domains' agents say of an incident, and why any of them says nothing."""

    details: list[alarm_pb2.GetDetailsResponse]
    alarms: list[Alarm]  # oldest first
    closed: list[str]  # domains that the user may not see
    troubles: list[str]


def add(site: Site) -> None:
    site.page("/incidents/{id}", _show)
    site.page("/incidents/{id}/alarms", _alarms)
    site.page("/incidents/{id}/alarms.csv", _export)
    site.action("/incidents/{id}/result", _enter_result, _show, "result")
    site.action("/incidents/{id}/verdict", _give_verdict, _show, "verdict")


async def _get(visit: Visit) -> pb.GetIncidentResponse:
    request = pb.GetIncidentRequest(id=visit.names["id"], revision=visit.number("revision"))
    return await visit.api.incidents.GetIncident(request)


async def _show(visit: Visit) -> Response:
    api = visit.api
    # Read before the incident, so that no later revision can be missed.
    sequence = (await api.incidents.ListIncidents(pb.ListIncidentsRequest(page_size=1))).sequence
    found = await _get(visit)
    incident = found.incident
    await api.domains()
    asked = feedback_pb2.GetFeedbackRequest(id=incident.id, kind=feedback_pb2.FEEDBACK_KIND_INCIDENT)
    shares, explanations, history, verdict, _ = await asyncio.gather(
        _shares(visit, incident, _DEVICES),
        _explanations(visit, _open_parts(visit, incident)),
        api.incidents.ListRevisions(pb.ListRevisionsRequest(id=incident.id)),
        attempt(api.feedback.GetFeedback(asked)),
        locate(api, [incident], _LOCATE_SECONDS),
    )
    lead = explanations.get(incident.domains[0])
    given = [each for each in explanations.values() if not isinstance(each, Refusal)]
    failures = [each.code for each in explanations.values() if isinstance(each, Refusal)]

    def render() -> Response:
        return visit.render(
            "incident.html",
            incident=incident,
            sequence=sequence,
            rest=min(incident.alarm_count // _ALARMS_A_SECOND, _LONGEST_REST),
            shares=shares,
            scene=scene.draw(shares.details, whole=visit.query.get("map") == "all"),
            affected=scene.affected(shares.details),
            timeline=timeline.draw([(alarm.type, alarm.time) for alarm in shares.alarms]),
            weighing=StatusCode.DEADLINE_EXCEEDED in failures,
            lead=lead,
            evidence=charts.evidence(given),
            firmness=None if lead is None or isinstance(lead, Refusal) else charts.firmness(lead),
            transcript=found.transcript,
            rounds=arguments.rounds(found.transcript),
            revisions=history.revisions,
            verdict=verdict,
        )

    return await asyncio.to_thread(render)


def _open_parts(visit: Visit, incident: pb.Incident) -> list[pb.IncidentPart]:
    return [part for part in incident.parts if visit.caller.sees(part.domain)]


async def _shares(visit: Visit, incident: pb.Incident, devices: int) -> Shares:
    async def fetch(part: pb.IncidentPart) -> alarm_pb2.GetDetailsResponse:
        stub = await visit.api.alarms(part.domain)
        request = alarm_pb2.GetDetailsRequest(domain=part.domain, id=part.id, max_devices=devices)
        details = more = await stub.GetDetails(request)
        while more.alarms and len(details.alarms) < details.incident.alarm_count:
            request.alarm_offset, request.max_devices = len(details.alarms), 1
            more = await stub.GetDetails(request)
            details.alarms.extend(more.alarms)
        return details

    parts = _open_parts(visit, incident)
    shares = Shares([], [], [domain for domain in incident.domains if not visit.caller.sees(domain)], [])
    for part, got in zip(parts, await asyncio.gather(*map(attempt, map(fetch, parts))), strict=True):
        if not isinstance(got, Refusal):
            shares.details.append(got)
            shares.alarms += _rows(part.domain, got.alarms)
        elif str(got) not in shares.troubles:
            shares.troubles.append(str(got))
    shares.alarms.sort()
    return shares


def _rows(domain: str, alarms: Iterable[alarm_pb2.Condition]) -> list[Alarm]:
    return [
        Alarm(seconds(a.since), domain, a.device, a.resource, a.type, a.qualifier, a.severity) for a in alarms
    ]


async def _explanations(
    visit: Visit, parts: Sequence[pb.IncidentPart]
) -> dict[str, explanation_pb2.DomainExplanation | Refusal]:
    """Of each domain's first share."""

    async def fetch(domain: str, name: str) -> explanation_pb2.DomainExplanation:
        request = explanation_pb2.GetExplanationRequest(domain=domain, id=name)
        stub = await visit.api.explanations(domain)
        return (await stub.GetExplanation(request, timeout=_EXPLAIN_SECONDS)).explanation

    firsts: dict[str, str] = {}
    for part in parts:
        firsts.setdefault(part.domain, part.id)
    answers = await asyncio.gather(*(attempt(fetch(*pair)) for pair in firsts.items()))
    return dict(zip(firsts, answers, strict=True))


def _matching(alarms: Sequence[Alarm], search: str) -> list[Alarm]:
    wanted = search.casefold().split()
    texts = (" ".join(alarm[1:]).casefold() for alarm in alarms)
    return [alarm for alarm, text in zip(alarms, texts, strict=True) if all(word in text for word in wanted)]


async def _alarms(visit: Visit) -> Response:
    incident = (await _get(visit)).incident
    shares = await _shares(visit, incident, 1)
    found, skipped = _matching(shares.alarms, visit.query.get("search", "")), visit.number("skip")
    return visit.render(
        "alarms.html", incident=incident, shares=shares, found=found, skipped=skipped, size=_ALARMS_A_PAGE
    )


async def _export(visit: Visit) -> Response:
    incident = (await _get(visit)).incident
    shares = await _shares(visit, incident, 1)
    if shares.troubles:
        raise InputError(f"the file would lack alarms, since {shares.troubles[0]}")
    found = _matching(shares.alarms, visit.query.get("search", ""))
    table = [Alarm._fields, *((iso(alarm.time), *alarm[1:]) for alarm in found)]
    return download(f"{incident.id}-alarms.csv", sheets.rows(table), sheets.CSV)


async def _enter_result(visit: Visit) -> Response:
    domain = visit.text("domain")
    request = explanation_pb2.EnterResultRequest(
        domain=domain, id=visit.text("part"), test=visit.text("test"), outcome=visit.text("outcome")
    )
    await (await visit.api.explanations(domain)).EnterResult(request, timeout=_RESULT_SECONDS)
    return redirect(visit.url(path("incidents", visit.names["id"]), revision=""))


async def _give_verdict(visit: Visit) -> Response:
    verdict, revision = visit.text("verdict"), visit.text("revision")
    if verdict not in _VERDICTS or not (revision.isascii() and revision.isdigit() and len(revision) < 10):
        raise InputError("choose a verdict on a revision")
    feedback = feedback_pb2.Feedback(
        id=visit.names["id"],
        kind=feedback_pb2.FEEDBACK_KIND_INCIDENT,
        verdict=_VERDICTS[verdict],
        revision=int(revision),
        note=visit.text("note"),
    )
    if verdict == "correct":
        feedback.cause, feedback.resource = visit.text("cause"), visit.text("resource")
        if not feedback.cause:
            raise FieldError("cause", "choose the true cause")
    await visit.api.feedback.GiveFeedback(feedback_pb2.GiveFeedbackRequest(feedback=feedback))
    return redirect(visit.url(path("incidents", visit.names["id"])))
