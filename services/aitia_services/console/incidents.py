"""The list of incidents, its export, and the call that tells a page when there is news."""

import asyncio
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Collection, Sequence
from functools import lru_cache

from markupsafe import Markup
from starlette.responses import JSONResponse, Response

from aitia.alarms.times import iso
from aitia.errors import unknown
from aitia.incidents.records import UNEXPLAINED
from aitia.topology.resources import label_of
from aitia_api.v1 import incident_pb2 as pb
from aitia_api.v1.alarm_pb2 import LocateIncidentsRequest
from aitia_services.console import sheets
from aitia_services.console.api import Api, attempt
from aitia_services.console.visits import Site, Visit, download, templates
from aitia_services.console.wording import span
from aitia_services.runtime import incident_wire as wire
from aitia_services.runtime.rpc import Refusal

FLAGS = ("partial", "surprising", "planned")
PERIODS = {"hour": 3600, "day": 86_400, "week": 7 * 86_400, "month": 30 * 86_400}

_STATES = {str(state): number for state, number in wire.STATES.items()}
_COLUMNS = ("id", "state", "start", "end", "cause", "resource", "probability", "alarms", "domains", *FLAGS)
_EXPORT_PAGE = 1000
_LOCATE_SECONDS = 0.15  # the list does not wait for a slow agent
_WAIT_SECONDS = 10


def add(site: Site) -> None:
    site.page("/incidents", _show)
    site.page("/incidents.csv", _export)
    site.page("/changes", _changes)


async def _show(visit: Visit) -> Response:
    page = await visit.api.incidents.ListIncidents(_filter(visit))
    domains = sorted({*await visit.api.domains(), visit.query.get("domain", "")} - {""})
    await locate(visit.api, page.incidents, _LOCATE_SECONDS)
    now = time.time()
    rows = [_drawn(i.SerializeToString(), span(now - i.start_time.seconds)) for i in page.incidents]
    options = {"domains": domains, "flags": FLAGS, "periods": PERIODS}
    return visit.render("incidents.html", page=page, rows=Markup("".join(rows)), **options)


@lru_cache(maxsize=1000)
def _drawn(incident: bytes, age: str) -> str:
    """Every open tab fetches the list again at each revision, which changes one row."""
    template = templates().get_template("incidents-row.html")
    return template.render(incident=pb.Incident.FromString(incident), age=age)


def _chosen(visit: Visit, name: str, known: Collection[str]) -> str:
    if (value := visit.query.get(name, "")) and value not in known:
        raise unknown(name, value[:100], known)
    return value


def _filter(visit: Visit) -> pb.ListIncidentsRequest:
    given = visit.query.get
    request = pb.ListIncidentsRequest(
        search=given("search", ""), domain=given("domain", ""), page_token=given("page", "")
    )
    if state := _chosen(visit, "state", _STATES):
        request.states.append(_STATES[state])
    if flag := _chosen(visit, "flag", FLAGS):
        setattr(request, flag, True)
    if period := _chosen(visit, "period", PERIODS):
        request.since.CopyFrom(wire.stamp(time.time() - PERIODS[period]))
    return request


async def locate(api: Api, incidents: Sequence[pb.Incident], seconds: float) -> None:
    """Fill in where unexplained incidents are, which only their agents know."""
    unplaced: dict[str, dict[str, pb.IncidentCause]] = defaultdict(dict)
    for incident in incidents:
        if incident.causes[0].cause == UNEXPLAINED:
            unplaced[incident.domains[0]][incident.id] = incident.causes[0]

    async def ask(domain: str, causes: dict[str, pb.IncidentCause]) -> None:
        request = LocateIncidentsRequest(domain=domain, ids=causes)
        found = await (await api.alarms(domain)).LocateIncidents(request, timeout=seconds)
        for name in causes.keys() & found.resources.keys():
            resource = found.resources[name]
            causes[name].resource_id, causes[name].resource = resource, label_of(resource)

    await asyncio.gather(*(attempt(ask(*pair)) for pair in unplaced.items()))


async def _export(visit: Visit) -> Response:
    request = _filter(visit)
    request.page_size, request.page_token = _EXPORT_PAGE, ""
    first = await visit.api.incidents.ListIncidents(request)  # while a failure can still be a page

    async def content() -> AsyncIterator[bytes]:
        yield sheets.rows([_COLUMNS])
        page = first
        while True:
            await locate(visit.api, page.incidents, _WAIT_SECONDS)
            yield sheets.rows(map(_row, page.incidents))
            if not page.next_page_token:
                return
            request.page_token = page.next_page_token
            page = await visit.api.incidents.ListIncidents(request)

    return download("incidents.csv", content(), sheets.CSV)


def _row(incident: pb.Incident) -> list[object]:
    first = incident.causes[0]
    end = iso(wire.seconds(incident.end_time)) if incident.HasField("end_time") else ""
    return [
        *(incident.id, wire.STATE_OF[incident.state], iso(wire.seconds(incident.start_time)), end),
        *(first.cause, first.resource, first.probability, incident.alarm_count, " ".join(incident.domains)),
        *(getattr(incident, flag) for flag in FLAGS),
    ]


async def _changes(visit: Visit) -> Response:
    """Answers at the first revision after `after`, of the incident `id` if given, or in a few seconds."""
    after, name = visit.number("after"), visit.query.get("id")

    async def watch() -> None:
        nonlocal after
        async for news in visit.api.incidents.WatchIncidents(pb.WatchIncidentsRequest(after_sequence=after)):
            after = news.incident.sequence
            if name in (None, news.incident.id):
                return

    watching = asyncio.create_task(attempt(watch()))
    stopping = asyncio.create_task(visit.host.stopping.wait())
    try:
        await asyncio.wait([watching, stopping], timeout=_WAIT_SECONDS, return_when=asyncio.FIRST_COMPLETED)
        broken = watching.done() and isinstance(watching.result(), Refusal)
        return JSONResponse({"after": after, "changed": watching.done(), "broken": broken})
    finally:
        watching.cancel()
        stopping.cancel()
