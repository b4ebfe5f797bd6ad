"""The model workbench. The address holds the findings, and the browser holds the file.

Services only cache models. If one lacks the model, the page asks for the file, and the script sends it.
"""

import asyncio
import re
from collections.abc import Awaitable, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, chain, pairwise
from pathlib import Path
from typing import Any, TypeVar

from grpc import StatusCode
from starlette.datastructures import QueryParams
from starlette.responses import Response, StreamingResponse

from aitia.errors import InputError, unknown
from aitia_api import models
from aitia_api.v1 import sensitivity_pb2
from aitia_api.v1.inference_pb2 import MarginalsRequest, MarginalsResponse, MpeQuery
from aitia_api.v1.model_pb2 import GetModelRequest, Model, ModelRef, ModelVariable
from aitia_services.console import charts, graph, search, table
from aitia_services.console.api import attempt
from aitia_services.console.visits import Site, Visit, path, redirect
from aitia_services.runtime.access import Role
from aitia_services.runtime.rpc import Refusal

_Answer = TypeVar("_Answer")

_EXAMPLE = Path(__file__).with_name("examples") / "site.aitia"
_VIEWS = {
    "graph": "Graph",
    "table": "Table",
    "mpe": "Most probable explanation",
    "sensitivity": "Sensitivity",
}
_ROWS = 100
_QUICK = 2000  # states, which are drawn in a few milliseconds and need no thread
_BARS = 8


@dataclass
class Bench:
    reference: ModelRef
    model: Model
    variables: Mapping[str, ModelVariable]
    findings: dict[str, str]


def add(site: Site) -> None:
    site.page("/workbench", _welcome)
    site.action("/workbench", _open, _welcome, "model", Role.READ, uploads=True)
    site.page("/workbench/{id}", _show)
    site.action("/workbench/{id}", _show, _ask_for_file, "model", Role.READ, uploads=True)
    site.action("/workbench/{id}/search", _search, _no_search, "search", Role.READ, uploads=True)


async def _welcome(visit: Visit) -> Response:
    if not visit.errors:  # so that a service that is down is named before a file is chosen
        await visit.api.models.GetModel(GetModelRequest(model=ModelRef(content=_EXAMPLE.read_bytes())))
    return visit.render("open-model.html", wanted="")


async def _ask_for_file(visit: Visit) -> Response:
    return visit.render("open-model.html", wanted=visit.names["id"])


async def _open(visit: Visit) -> Response:
    if not (files := await visit.files("model")):
        raise InputError("choose a model file")
    name, content = files[0]
    found = await attempt(visit.api.models.GetModel(GetModelRequest(model=ModelRef(content=content))))
    if isinstance(found, Refusal):
        raise Refusal(found.code, f"{name}: {found}") if found.code is StatusCode.INVALID_ARGUMENT else found
    if not found.model.variables:
        raise InputError("it has no variables", file=name)
    return redirect(visit.url(path("workbench", found.model.id), file=name))


async def _bench(visit: Visit) -> Bench:
    name, files = visit.names["id"], await visit.files("model")
    content = _EXAMPLE.read_bytes() if name == "example" else files[0][1] if files else None
    reference = ModelRef(id=name) if content is None else ModelRef(content=content)
    model = (await visit.api.models.GetModel(GetModelRequest(model=reference))).model
    if name not in ("example", model.id):
        raise InputError("that is another file than the one which this address was made for")
    variables = {variable.name: variable for variable in model.variables}
    return Bench(reference, model, variables, _findings(visit, variables))


def _findings(visit: Visit, variables: Mapping[str, ModelVariable]) -> dict[str, str]:
    """The address lists them as `f`, and may `set` or `drop` one. The page's links hold only the outcome."""
    query = visit.query
    findings = dict(_pair(text, variables) for text in (*query.getlist("f"), *query.getlist("set")))
    if "set" in query or "drop" in query:
        findings.pop(query.get("drop", ""), None)
        others = [pair for pair in query.multi_items() if pair[0] not in ("f", "set", "drop")]
        visit.look_at(QueryParams([*others, *(("f", f"{name}={state}") for name, state in findings.items())]))
    return findings


def _pair(text: str, variables: Mapping[str, ModelVariable]) -> tuple[str, str]:
    """VARIABLE=STATE, where either may hold the sign too. As a page writes it, or else as it is typed."""
    typed = None
    for sign in re.finditer("=", text):
        name, state = text[: sign.start()], text[sign.end() :]
        if name in variables and state in variables[name].states:
            return name, state
        if not typed and name.strip() in variables:
            typed = name.strip(), state.strip()
    if typed:
        return typed
    raise unknown("variable", text.partition("=")[0][:100], variables)


async def _show(visit: Visit) -> Response:
    if (view := visit.query.get("view") or "graph") not in _VIEWS:
        raise unknown("view", view[:100], _VIEWS)
    try:
        bench = await _bench(visit)
        values = await _VALUES[view](visit, bench) if view in _VALUES else {}
    except Refusal as refusal:
        if refusal.code is not StatusCode.NOT_FOUND:
            raise
        return await _ask_for_file(visit)
    return visit.render(f"bench-{view}.html", bench=bench, view=view, views=_VIEWS, **values)


async def _unless_missing(call: Awaitable[_Answer]) -> _Answer | Refusal:
    """A page can show any failure in place of an answer, but that the service lacks the model."""
    answer = await attempt(call)
    if isinstance(answer, Refusal) and answer.code is StatusCode.NOT_FOUND:
        raise answer
    return answer


async def _marginals(visit: Visit, bench: Bench, *targets: str) -> MarginalsResponse:
    request = MarginalsRequest(model=bench.reference, findings=models.findings(bench.findings))
    request.options.targets.extend(targets)
    return await visit.api.inference.Marginals(request)


def _found(visit: Visit, bench: Bench) -> list[str]:
    if not (wanted := visit.query.get("search", "").strip().casefold()):
        return list(bench.variables)
    return [name for name, each in bench.variables.items() if wanted in f"{name} {each.label}".casefold()]


async def _graph(visit: Visit, bench: Bench) -> dict[str, Any]:
    answer = await _unless_missing(_marginals(visit, bench))
    posteriors = {} if isinstance(answer, Refusal) else models.posteriors(answer.targets, answer.marginals)
    wanted, found = visit.query.get("search", "").strip(), _found(visit, bench)
    focus = wanted if wanted in bench.variables else next(iter(found or bench.variables))
    drawn = graph.draw(bench.model, posteriors, focus)
    return {"answer": answer, "found": found, "focus": focus, "graph": drawn, "sizes": graph}


async def _table(visit: Visit, bench: Bench) -> dict[str, Any]:
    found, skipped = _found(visit, bench), visit.number("skip")
    answer = await _unless_missing(_marginals(visit, bench))
    numbers = [] if isinstance(answer, Refusal) else answer.marginals.probabilities[:]
    bounds = pairwise(accumulate([len(each.states) for each in bench.variables.values()], initial=0))
    spans = dict(zip(bench.variables, bounds, strict=True))
    shown = [
        (bench.variables[name], numbers[slice(*spans[name])]) for name in found[skipped : skipped + _ROWS]
    ]
    draw = partial(table.cards, shown, bench.findings)
    cards = draw() if sum(len(each.states) for each, _ in shown) < _QUICK else await asyncio.to_thread(draw)
    return {"answer": answer, "found": found, "cards": cards, "skipped": skipped, "size": _ROWS}


async def _sensitivity(visit: Visit, bench: Bench) -> dict[str, Any]:
    free = {name: each for name, each in bench.variables.items() if name not in bench.findings}
    values: dict[str, Any] = {"free": free, "target": None, "trouble": None}
    if not free:
        return values
    causes = (each for each in free.values() if each.role == "cause")
    target = free.get(visit.query.get("target", "")) or next(chain(causes, free.values()))
    values |= {"target": target, "state": visit.query.get("state")}

    async def analyse() -> None:
        if values["state"] not in target.states:
            chances = (await _marginals(visit, bench, target.name)).marginals.probabilities[:]
            values["state"] = target.states[chances.index(max(chances))]
        inquiry = sensitivity_pb2.Inquiry(
            model=bench.reference,
            findings=models.findings(bench.findings),
            hypotheses=[sensitivity_pb2.Hypothesis(variable=target.name, states=[values["state"]])],
        )
        stub = visit.api.sensitivity
        summary = await stub.Summarize(sensitivity_pb2.SummarizeRequest(inquiry=inquiry))
        values.update(summary=summary, evidence=charts.impacts([*summary.supporting, *summary.opposing]))
        varied = await stub.VaryParameters(
            sensitivity_pb2.VaryParametersRequest(inquiry=inquiry, count=_BARS)
        )
        values["firmness"] = charts.sensitivity(varied.tornado, varied.curves, varied.posterior)

    values["trouble"] = await _unless_missing(analyse())
    return values


_VALUES = {"graph": _graph, "table": _table, "sensitivity": _sensitivity}


async def _search(visit: Visit) -> Response:
    bench = await _bench(visit)
    query = MpeQuery(model=bench.reference, findings=models.findings(bench.findings))
    lines = search.progress(visit, query, bench.variables, bench.findings)
    return StreamingResponse(lines, media_type="application/x-ndjson", headers={"x-accel-buffering": "no"})


async def _no_search(visit: Visit) -> Response:
    return Response(search.line(visit, trouble=visit.errors["search"]), media_type="application/x-ndjson")
