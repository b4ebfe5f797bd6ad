"""Trust and fusion that follow confirmed cases."""

import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace
from scipy.optimize import approx_fprime

from aitia.argumentation import DEFAULT, CaseAgent, Coalition, Combination, Settings, record
from aitia.argumentation.combination import Blend, Pooling, Standing, Weights
from aitia.argumentation.correction import Correction, layer_shapes
from aitia.argumentation.testimony import Docket
from aitia.errors import InputError
from aitia.models import BayesianNetwork, Table, Variable
from tests.argumentation.networks import domains, naive_bayes, probabilities, restrict

PRIOR = {"link": 0.4, "power": 0.35, "card": 0.25}
RATES = {
    "a": (0.9, 0.2, 0.2),
    "b": (0.2, 0.85, 0.3),
    "c": (0.2, 0.3, 0.9),
    "d": (0.8, 0.5, 0.1),
}


def incidents(count, seed):
    rng = np.random.default_rng(seed)
    for cause in rng.choice(3, count, p=list(PRIOR.values())):
        yield {n: "yes" if rng.random() < p[cause] else "no" for n, p in RATES.items()}, list(PRIOR)[cause]


def agent(name, mode, liar=False):
    """In `own` mode it shares its reading, but models no other."""
    rates = RATES if mode == "shared" else {name: RATES[name]}
    if liar:
        rates = {n: [0.0 if p > 0.6 else 1 - 1e-3 for p in row] for n, row in rates.items()}
    return CaseAgent(
        name, naive_bayes(PRIOR, **rates), [name], "likelihoods" if mode == "private" else "evidence"
    )


def confirmed(agents, cases):
    coalition = Coalition(agents)
    return [record.confirm(coalition.diagnose(case), cause) for case, cause in cases]


def error(agents, cases, combination=DEFAULT.combination):
    coalition = Coalition(agents, Settings(combination=combination))
    return np.mean([coalition.diagnose(case).causes[0].cause != cause for case, cause in cases])


def uneven_coalition(rng):
    """Agents that differ in their columns, their causes and what they share."""
    model, columns = domains(rng, 3)
    agents = []
    for number, own in enumerate(columns):
        seen = own + (columns[number - 1][:1] if rng.random() < 0.5 else [])
        causes = ["f1", "f0"] if number and rng.random() < 0.4 else None
        share = {name: "evidence" for name in own if rng.random() < 0.6}
        agents.append(CaseAgent(f"a{number}", restrict(model, seen, causes), own, share))
    cases = [{name: str(rng.choice(["lo", "hi", ""])) for own in columns for name in own} for _ in range(6)]
    return agents, cases


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 2**32 - 1))
def test_a_blank_blend_is_the_default_conclusion(seed):
    agents, cases = uneven_coalition(np.random.default_rng(seed))
    blank = Settings(combination=Combination({"fault": Blend()}))
    for case in cases:
        expected = probabilities(Coalition(agents).diagnose(case))
        assert probabilities(Coalition(agents, blank).diagnose(case)) == pytest.approx(expected, abs=1e-6)


@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.integers(0, 2**32 - 1))
def test_the_gradient_is_that_of_the_loss(seed):
    rng = np.random.default_rng(seed)
    agents, cases = uneven_coalition(rng)
    docket = Docket.of([case.testimony for case in confirmed(agents, [(case, "f0") for case in cases])])
    shape, extra = (len(docket.agents), 3), rng.normal(size=(len(docket), 3))

    def pooling(x):
        return Pooling(
            docket,
            Weights(np.exp(x[6:]).reshape(shape), x[:3], x[3], x[4], x[5:6]),
            [extra],
            np.linspace(0, 1, len(docket)),
        )

    x = rng.normal(0, 0.5, 6 + np.prod(shape))
    by = pooling(x).gradient(pooling(x).beliefs - [1, 0, 0])
    numeric = approx_fprime(x, lambda x: -np.log(pooling(x).beliefs[:, 0]).sum())
    assert [*by.bias, by.sharpness, by.resolve, *by.reliance, *by.trust.ravel()] == pytest.approx(
        numeric, abs=1e-4
    )


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 2**32 - 1))
def test_one_case_is_concluded_as_many_are(seed):
    rng = np.random.default_rng(seed)
    agents, cases = uneven_coalition(rng)
    said = [case.testimony for case in confirmed(agents, [(case, "f0") for case in [*cases, {}]])]
    causes, known = said[0].causes, ("a0", "a2", "gone")
    size = sum(rows * columns for rows, columns in layer_shapes(3, 3, (4,)))
    priors = {"a0": agents[0].prior.belief.weights} if rng.random() < 0.5 else {"a2": (0.0, 0.0, 1.0)}
    muted = ("a2",) if rng.random() < 0.3 else ()
    correction = Correction(
        known, causes, (4,), rng.normal(0, 0.5, size).astype("<f4").tobytes(), priors, muted
    )
    standings = {name: Standing(tuple(rng.uniform(0.1, 2, 3)), (1.0,) * 3) for name in known}
    blend = Blend(1, causes, standings, (0.1, -0.3, 0.0), 1.2, 0.5, 3, (0.7,), (correction,))
    for testimony in said:
        expected = blend.beliefs(Docket.of([testimony]), {"a1": 0.5})[0]
        assert blend.conclude(testimony, {"a1": 0.5}).weights == pytest.approx(expected, abs=1e-5)


def test_no_case_changes_nothing_and_few_change_little():
    agents = [agent(name, "private") for name in RATES]
    assert record.fit([]) == DEFAULT.combination
    case = dict.fromkeys(RATES, "no") | {"a": "yes", "d": "yes"}
    combination = record.fit(confirmed(agents, [(case, "card")] * 2))
    before = probabilities(Coalition(agents).diagnose(case))
    after = probabilities(Coalition(agents, Settings(combination=combination)).diagnose(case))
    assert before["card"] < after["card"] < before["card"] + 0.01


@pytest.mark.parametrize("mode", ["private", "shared", "own"])
def test_a_sure_and_wrong_agent_loses_its_say(mode):
    good = [agent(name, mode) for name in "abc"]
    everyone, tested = [*good, agent("d", mode, liar=True)], list(incidents(400, 1))
    revision = record.revise(confirmed(everyone, incidents(100, 0)), Combination())
    assert revision.accepted
    assert error(everyone, tested, revision.candidate) <= error(good, tested) + 0.01
    trust = {name: np.mean(own.trust) for name, own in revision.candidate.variables["fault"].agents.items()}
    assert trust.pop("d") < 0.2 * min(trust.values())


def test_a_cause_that_one_agent_alone_keeps_naming_in_vain_is_dropped():
    rates = {name: (*row, 0.5) for name, row in RATES.items()}
    haunted = naive_bayes({**dict.fromkeys(PRIOR, 0.001), "ghost": 0.997}, **rates)
    good = [agent(name, "shared") for name in "abc"]
    everyone, tested = [*good, CaseAgent("d", haunted, ["d"], "evidence")], list(incidents(40, 1))
    assert error(everyone, tested) > 0.9
    assert error(everyone, tested, record.fit(confirmed(everyone, incidents(40, 0)))) <= error(good, tested)


def test_the_threshold_follows_the_record():
    everyone = [*(agent(name, "private") for name in "abc"), agent("d", "private", liar=True)]
    learnt = Settings(combination=record.fit(confirmed(everyone, incidents(200, 0))))
    case = {"a": "yes", "b": "no", "c": "no", "d": "yes"}
    result = Coalition(everyone, learnt).diagnose(case)
    thresholds = {a.author: learnt.threshold_for(a.author, a.proposals[0]) for a in result.arguments}
    assert thresholds.pop("d") > 0.3
    assert list(thresholds.values()) == pytest.approx([0.2] * 3, abs=0.04)


def parity_agents():
    """Each finding says little alone; whether the two agree says nearly all."""
    cause = Variable("fault", ("same", "differ"), role="cause")
    agents = []
    for name in "xy":
        finding = Variable(name, ("yes", "no"))
        tables = [Table([cause], [0.5, 0.5]), Table([cause, finding], [[0.7, 0.3], [0.4, 0.6]])]
        agents.append(CaseAgent(name, BayesianNetwork([cause, finding], tables)))
    rng = np.random.default_rng(0)
    pairs = rng.choice(["yes", "no"], (800, 2)).tolist()
    return agents, [({"x": x, "y": y}, "same" if x == y else "differ") for x, y in pairs]


def test_a_correction_learns_what_the_product_cannot_and_survives_a_file(tmp_path):
    agents, cases = parity_agents()
    record.write(record.fit(confirmed(agents, cases[:700])), tmp_path / "c.json.gz")
    combination = record.read(tmp_path / "c.json.gz")
    assert error(agents, cases[700:]) > 0.2
    assert error(agents, cases[700:], combination) == 0
    # A few more cases start from it, and a stranger or an absence does not upset it.
    later = record.fit(confirmed(agents, cases[:5]), Settings(combination=combination))
    assert error(agents, cases[700:], later) == 0
    stranger = CaseAgent("z", naive_bayes({"SAME": 0.4, "differ": 0.4, "new": 0.2}, z=(0.01, 0.01, 0.99)))
    result = Coalition([agents[0], stranger], Settings(combination=later)).diagnose({"x": "yes", "z": "yes"})
    assert result.causes[0].cause == "new"


def test_a_correction_is_left_out_once_a_model_is_replaced():
    agents, cases = parity_agents()
    blend = record.fit(confirmed(agents, cases)).variables["fault"]
    both = blend, replace(blend, corrections=(), reliance=())
    replaced = CaseAgent("y", naive_bayes({"same": 0.45, "differ": 0.55}, y=(0.4, 0.7)))
    for other, alike in (agents[1], False), (replaced, True):
        coalitions = (
            Coalition([agents[0], other], Settings(combination=Combination({"fault": b}))) for b in both
        )
        corrected, plain = (probabilities(coalition.diagnose(cases[0][0])) for coalition in coalitions)
        assert (corrected == pytest.approx(plain)) == alike


def test_a_worse_candidate_is_refused():
    agents = [agent(name, "private") for name in RATES]
    wrong = {"link": "power", "power": "card", "card": "link"}
    cases = [(case, wrong[cause]) for case, cause in incidents(90, 0)] + list(incidents(30, 1))
    assert not record.revise(confirmed(agents, cases), Combination()).accepted


def test_testimony_holds_no_reading():
    agents = [CaseAgent("radio", naive_bayes(PRIOR, secret=RATES["a"]), share="evidence")]
    diagnosis = Coalition(agents).diagnose({"secret": "yes"})
    stored = msgspec.msgpack.encode(record.confirm(diagnosis, "link"))
    assert b"secret" not in stored and b"yes" not in stored
    assert record.confirm(diagnosis, "LINK").cause == "link"
    with pytest.raises(InputError, match="lnik"):
        record.confirm(diagnosis, "lnik")


@pytest.mark.parametrize(
    "change", [{"bias": [0.0]}, {"sharpness": -1}, {"reliance": [1.0]}, {"trust": 1}, {"cases": "many"}]
)
def test_a_damaged_file_is_refused(tmp_path, change):
    fitted = record.fit(confirmed([agent("a", "private")], incidents(5, 0)))
    document = msgspec.to_builtins(fitted)
    document["variables"]["fault"] |= change
    (tmp_path / "c.json").write_bytes(msgspec.json.encode(document))
    with pytest.raises(InputError, match=r"c\.json: not a combination"):
        record.read(tmp_path / "c.json")


def test_other_rules_use_the_trust():
    everyone = [agent("a", "shared"), agent("b", "shared", liar=True), agent("c", "shared", liar=True)]
    learnt = Settings(combination=record.fit(confirmed(everyone, incidents(100, 0))))
    case = {"a": "yes", "b": "no", "c": "no"}
    assert Coalition(everyone, Settings(conclusion="most_popular")).diagnose(case).causes[0].cause != "link"
    assert (
        Coalition(everyone, replace(learnt, conclusion="most_popular")).diagnose(case).causes[0].cause
        == "link"
    )
