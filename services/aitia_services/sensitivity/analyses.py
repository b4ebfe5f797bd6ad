"""From each request to its response. All of it runs on a worker's thread."""

from collections.abc import Callable, Iterable
from typing import Any

from google.protobuf.message import Message

from aitia import sensitivity as sa
from aitia.errors import TooLarge
from aitia.inference.stop import Stop
from aitia.sensitivity import notation
from aitia.sensitivity.curves import Curve
from aitia_api.v1 import sensitivity_pb2 as pb
from aitia_services.runtime.models import CachedModel, read_findings
from aitia_services.runtime.structs import message

_USUAL_COUNT, _MAX_COUNT, _MAX_SAMPLES = 10, 1000, 100_000


def inquire(entry: CachedModel, asked: pb.Inquiry, memory: int, stop: Stop) -> sa.Inquiry:
    model, hypothesis = sa.any_of(entry.model, list(map(_hypothesis, asked.hypotheses)))
    engine = entry.engine(memory) if model is entry.model else model.compile(memory)
    rivals = list(map(_hypothesis, asked.rivals)) or None
    return sa.Inquiry(engine, read_findings(asked.findings), hypothesis, rivals, stop=stop)


def _summary(inquiry: sa.Inquiry, request: pb.SummarizeRequest) -> pb.SummarizeResponse:
    summary = sa.explain(inquiry, _tests(request.tests), spread=_spread(request.spread))
    return message(pb.SummarizeResponse, summary, sentences=summary.sentences())


def _evidence(inquiry: sa.Inquiry, request: pb.WeighEvidenceRequest) -> pb.WeighEvidenceResponse:
    rival = inquiry.runner_up
    return message(
        pb.WeighEvidenceResponse,
        posterior=inquiry.posterior,
        findings=sa.impacts(inquiry),
        contrasts=sa.contrasts(inquiry, rival) if rival else None,
        what_if=sa.what_if(inquiry) if request.what_if else None,
        sets=_sets(inquiry) if request.sets else None,
        subset=sa.judge(inquiry, request.subset[:]) if request.subset else None,
    )


def _sets(inquiry: sa.Inquiry) -> pb.FindingSets:
    found = sa.sets(inquiry)
    apart = sa.discriminate(inquiry, inquiry.runner_up) if inquiry.runner_up else None
    return message(
        pb.FindingSets,
        found,
        important=[pb.FindingSet(variables=names) for names in found.important],
        discriminating=apart and apart.sets,
        partial=found.partial or bool(apart and apart.partial),
    )


def _parameters(inquiry: sa.Inquiry, request: pb.VaryParametersRequest) -> pb.VaryParametersResponse:
    variation, spread = sa.Variation(inquiry), _spread(request.spread)
    named = list(map(notation.Notation(inquiry.model).parameter, request.parameters))
    joint = variation.n_way(named) if len(named) > 1 else None
    tornado = variation.tornado(spread, _count(request.count))
    chosen = named or [bar.parameter for bar in tornado if bar.parameter]
    return message(
        pb.VaryParametersResponse,
        posterior=inquiry.posterior,
        tornado=tornado,
        robustness=sa.robustness(variation, spread),
        functions=[message(pb.OneWayFunction, variation.one_way(p), name=str(p)) for p in chosen],
        curves=[_curve(variation.curve(each)) for each in chosen],
        n_way=joint,
    )


def _curve(curve: Curve) -> pb.SensitivityCurve:
    """Its points are too many to leave to `message`."""
    points = [pb.CurvePoint(value=value, posterior=posterior) for value, posterior in curve.points]
    return message(pb.SensitivityCurve, curve, points=points)


def _tuning(inquiry: sa.Inquiry, request: pb.TuneParametersRequest) -> pb.TuneParametersResponse:
    goal = notation.goal(request.goal, inquiry.runner_up)
    return message(pb.TuneParametersResponse, sa.tune(sa.Variation(inquiry), goal, _count(request.count)))


def _ranking(inquiry: sa.Inquiry, request: pb.RankTestsRequest) -> pb.RankTestsResponse:
    planner = sa.Planner(
        inquiry,
        _tests(request.tests),
        utilities={row.action: dict(row.utilities) for row in request.utilities} or None,
        threshold=request.threshold if request.HasField("threshold") else None,
        price=request.price if request.HasField("price") else None,
    )
    pairs = planner.pairs(_count(request.pairs)) if request.pairs else None
    repairs = {_hypothesis(repair.fault): repair.cost for repair in request.repairs}
    return message(
        pb.RankTestsResponse,
        planner,
        tests=planner.rank(),
        pairs=pairs and pairs.pairs,
        pairs_partial=pairs and pairs.partial,
        together=planner.together(planner.tests) if request.together else None,
        repairs=sa.repair_order(inquiry, repairs) if repairs else None,
    )


def _surprise(inquiry: sa.Inquiry, request: pb.MeasureSurpriseRequest) -> pb.MeasureSurpriseResponse:
    if request.samples > _MAX_SAMPLES:
        raise TooLarge(f"more than the limit of {_MAX_SAMPLES:,} samples")
    index = sa.calibrate(inquiry, request.samples) if request.samples else None
    return message(pb.MeasureSurpriseResponse, surprise=sa.surprise(inquiry), index=index)


def _hypothesis(given: pb.Hypothesis) -> sa.Hypothesis:
    return sa.Hypothesis(given.variable, tuple(dict.fromkeys(given.states)))


def _tests(given: Iterable[pb.ModelTest]) -> list[sa.Test] | None:
    return [sa.Test(t.variable, t.cost if t.HasField("cost") else None, t.error) for t in given] or None


def _spread(text: str) -> sa.Spread:
    return notation.spread(text) if text else sa.Spread()


def _count(asked: int) -> int:
    return min(asked or _USUAL_COUNT, _MAX_COUNT)


ANSWERS: dict[type[Message], Callable[[sa.Inquiry, Any], Message]] = {
    pb.SummarizeRequest: _summary,
    pb.WeighEvidenceRequest: _evidence,
    pb.VaryParametersRequest: _parameters,
    pb.TuneParametersRequest: _tuning,
    pb.RankTestsRequest: _ranking,
    pb.MeasureSurpriseRequest: _surprise,
}
