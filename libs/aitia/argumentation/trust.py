"""Each agent's trust per cause, as the most probable values given the confirmed cases."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from msgspec.structs import replace

from aitia.argumentation.combination import Blend, Pooling, Standing, Weights, stated
from aitia.argumentation.testimony import Docket, all_causes, softmax
from aitia.arrays import Floats, Ints

# The prior's spread for each change: in the log of an agent's trust, in the same for one cause, in a bias,
# in the log of the sharpness, in the resolve, and in the log of the reliance on a correction.
_SPREADS = (0.1, 0.1, 0.1, 0.1, 0.2, 0.1)
_HEAVY_TAILED = (True, False, False, False, False, True)  # an agent that breaks does so by far more
_LOOSE_BIAS = (True, False, True, False, False, True)
_OVERNAMED = 10  # times as often as it is confirmed, and this many more
_LIMITS = (-12.0, 4.0)
_FEW_CASES = 20  # below about this many, the prior is stiffer still
_IMAGINED_CLAIMS = 5.0
_ENOUGH_CASES = 5000  # of more, a sample settles so few numbers
_FALLEN = 0.25
_STEPS = 60


def fit_trust(docket: Docket, truth: Ints, start: Blend, trust: Mapping[str, float], incidents: int) -> Blend:
    """`start`, moved as far as the cases demand. They are views of so many `incidents`."""
    start = replace(start, cases=start.cases + incidents, complete=start.complete or int(docket.shared.max()))
    if len(docket) > _ENOUGH_CASES:
        sample = np.random.default_rng(0).permutation(len(docket))[:_ENOUGH_CASES]
        docket, truth, incidents = docket.take(sample), truth[sample], min(incidents, _ENOUGH_CASES)
    # The others go along with an agent on a cause that it alone models, so no loss of trust would stop it.
    firsts = start.beliefs(docket, trust).argmax(axis=1)
    named, real = (np.bincount(causes, minlength=len(docket.causes)) for causes in (firsts, truth))
    excess = (named - _OVERNAMED * real).max() * incidents / len(docket)
    tails = _LOOSE_BIAS if excess >= _OVERNAMED else _HEAVY_TAILED
    weights = _most_probable(docket, truth, start, trust, incidents, tails)
    drop = np.log(weights.trust / start.weights(docket).trust).mean(axis=1)
    fallen = [agent for agent, change in zip(docket.agents, drop, strict=True) if change < math.log(_FALLEN)]
    if fallen and start.corrections:
        # The corrections were fitted on what these agents used to say.
        muted = (replace(c, muted=tuple(sorted({*c.muted, *fallen}))) for c in start.corrections)
        start = replace(start, corrections=tuple(muted))
        weights = _most_probable(docket, truth, start, trust, incidents, tails)
    return _blend(docket, weights, _overclaims(docket, truth, start), start)


def _most_probable(
    docket: Docket,
    truth: Ints,
    start: Blend,
    trust: Mapping[str, float],
    incidents: int,
    tails: Sequence[bool],
) -> Weights:
    from scipy.optimize import minimize  # slow to import, and reading a combination needs none of it

    before, given = start.weights(docket), stated(trust, docket)
    corrections = [correction.logs(docket) for correction in start.corrections]
    fullness = start.fullness(docket)
    agents, causes = before.trust.shape
    sizes = [agents, agents * causes, causes, 1, 1, len(corrections)]
    spreads, heavy = np.repeat(_SPREADS, sizes), np.repeat(tails, sizes)
    stiffness = (1 + (_FEW_CASES / incidents) ** 2) * len(docket) / incidents
    cases = np.arange(len(docket))

    def moved(changes: Floats) -> Weights:
        agent, by_cause, bias, sharpness, resolve, reliance = np.split(changes, np.cumsum(sizes)[:-1])
        return Weights(
            before.trust * np.exp(agent[:, None] + by_cause.reshape(agents, causes)),
            before.bias + bias,
            before.sharpness * math.exp(sharpness[0]),
            before.resolve + float(resolve[0]),
            before.reliance * np.exp(reliance),
        )

    def cost(changes: Floats) -> tuple[float, Floats]:
        weights = moved(changes)
        pooling = Pooling(docket, weights._replace(trust=weights.trust * given), corrections, fullness)
        pulls = pooling.beliefs
        loss = -np.log(pulls[cases, truth] + 1e-300).sum()
        pulls[cases, truth] -= 1
        by = pooling.gradient(pulls)
        slopes = [
            by.trust.sum(axis=1),
            by.trust.ravel(),
            by.bias,
            [by.sharpness * weights.sharpness, by.resolve],
        ]
        squares = (changes / spreads) ** 2
        loss += stiffness * np.where(heavy, np.log1p(squares), squares / 2).sum()
        prior = stiffness * changes / spreads**2 * np.where(heavy, 2 / (1 + squares), 1)
        return loss / len(cases), (np.concatenate([*slopes, by.reliance * weights.reliance]) + prior) / len(
            cases
        )

    found = minimize(
        cost,
        np.zeros(len(spreads)),
        jac=True,
        method="L-BFGS-B",
        bounds=[_LIMITS] * len(spreads),
        options={"maxiter": _STEPS, "ftol": 1e-6},
    )
    return moved(found.x)


def _overclaims(docket: Docket, truth: Ints, start: Blend) -> Floats:
    """By agent and cause: the hits that it promised when it put the cause first, over those that it had."""
    # An agent whose model covers no shared reading gives only a likelihood, to be read against an opinion.
    first_given = docket.opinions[np.arange(len(docket)), docket.opined.argmax(axis=1)][:, None]
    opinions = np.where(docket.opined[:, :, None], docket.opinions, first_given)
    own = softmax(opinions + docket.likelihoods, docket.listed[:, None])
    first = (own.argmax(axis=2)[:, :, None] == np.arange(len(docket.causes))) & docket.informed[:, :, None]
    promised = (own * first).sum(axis=0)
    hits = (first & (truth[:, None, None] == np.arange(len(docket.causes)))).sum(axis=0)
    before = np.array([[start.standing(a, cause)[1] for cause in docket.causes] for a in docket.agents])
    # A cause that the agent seldom proposes leans on its record over all causes.
    outrun = (promised.sum(axis=1) + _IMAGINED_CLAIMS) / ((hits * before).sum(axis=1) + _IMAGINED_CLAIMS)
    overclaims: Floats = (promised + _IMAGINED_CLAIMS * outrun[:, None] * before) / (hits + _IMAGINED_CLAIMS)
    return overclaims


def _blend(docket: Docket, weights: Weights, overclaims: Floats, start: Blend) -> Blend:
    """The new figures, and those of `start` for agents and causes that the cases do not mention."""
    causes = all_causes([docket.causes, start.causes])
    others = causes[len(docket.causes) :]
    agents = {}
    for agent in sorted({*docket.agents, *start.agents}):
        rows = np.array([start.standing(agent, cause) for cause in causes]).T
        if agent in docket.agents:
            seat = docket.agents.index(agent)
            rows[:, : len(docket.causes)] = weights.trust[seat], overclaims[seat]
        agents[agent] = Standing(*map(_rounded, rows.clip(1e-6, 1e3)))
    bias = _rounded(np.append(weights.bias, [start.bias[start.causes.index(cause)] for cause in others]))
    return replace(
        start,
        causes=causes,
        agents=agents,
        bias=bias,
        sharpness=weights.sharpness,
        resolve=weights.resolve,
        reliance=_rounded(weights.reliance),
    )


def _rounded(row: Floats) -> tuple[float, ...]:
    return tuple(float(f"{number:.4g}") for number in row)
