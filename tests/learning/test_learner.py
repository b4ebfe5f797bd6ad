import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from aitia import tables
from aitia.errors import InputError
from aitia.learning.cases import from_sheet
from aitia.learning.ensemble import merge
from aitia.learning.learner import learn
from aitia.learning.mixture import Coded, Mixture
from aitia.learning.origin import learnt_from
from aitia.learning.screening import screen
from aitia.learning.search import bdeu, learn_by_search


def cases_of(**columns):
    rows = (",".join(map(str, row)) for row in zip(*columns.values(), strict=True))
    return from_sheet(tables.parse("\n".join([",".join(columns), *rows])), "cause")


def faults(rows=400, seed=0):
    """Simulated: `los` and `level` follow the cause, `echo` copies `los`, and `noise` follows nothing."""
    random = np.random.default_rng(seed)
    fibre = random.random(rows) < 0.3
    los = random.random(rows) < np.where(fibre, 0.9, 0.2)
    return {
        "los": np.where(los, "yes", "no"),
        "echo": np.where(los ^ (random.random(rows) < 0.02), "yes", "no"),
        "level": random.normal(np.where(fibre, -30, -20), 5).round(1),
        "noise": random.choice(["u", "v", "w"], rows),
        "cause": np.where(fibre, "fibre", "power"),
    }


def chance(network, state="fibre", **evidence):
    return network.compile().posteriors(evidence, ["cause"])["cause"][state]


def parents(network, name):
    return [variable.name for variable in network.distribution(name).parents]


def random_mixture(seed):
    random = np.random.default_rng(seed)
    cards = random.integers(2, 4, 4)
    findings = random.integers(-1, cards, (12, 4)).astype(np.int16)
    data = Coded(findings, np.arange(12) % 2, cards, random.random(4) < 0.5, 2)
    above = np.array([random.integers(j, 4) for j in range(4)])
    mixture = Mixture(data, np.where(above == np.arange(4), -1, above), 4)
    return data, mixture, random.normal(0, 0.5, len(mixture.start(data, 1, random))).astype(np.float32)


def joint_by_enumeration(mixture, effects, case):
    modes, layout = mixture.modes(effects), mixture.layout
    options = [[x] if x >= 0 else range(n) for x, n in zip(case[mixture.order], mixture.cards, strict=True)]
    total = 0
    for states in map(np.array, itertools.product(*options)):
        context = np.where(layout.parents < 0, 0, states[layout.parents])
        total += modes.weights * modes.tables[layout.starts[:-1] + context * mixture.cards + states].prod(
            axis=0
        )
    return np.bincount(mixture.cause_of, total)


@settings(max_examples=20)
@given(st.integers(0, 10_000))
def test_passes_match_enumeration(seed):
    data, mixture, effects = random_mixture(seed)

    def joints(at):
        return np.array([joint_by_enumeration(mixture, at, case) for case in data.findings])

    def objective(at):
        joint = joints(at)
        return (1.3 * np.log(joint[np.arange(12), data.causes]) - np.log(joint.sum(axis=1))).sum()

    expected = joints(effects) / joints(effects).sum(axis=1, keepdims=True)
    np.testing.assert_allclose(mixture.modes(effects).posteriors(data.findings), expected, rtol=1e-4)
    step = np.random.default_rng(seed + 1).normal(0, 0.004, len(effects)).astype(np.float32)
    slope = (objective(effects + step) - objective(effects - step)) / 2
    gradient = mixture.gradient(effects, data.findings, data.causes, 0.3)
    assert gradient @ step == pytest.approx(slope, rel=0.01, abs=3e-5)


@settings(max_examples=20)
@given(st.integers(0, 10_000))
def test_an_ensemble_is_the_mean_of_members_with_different_edges(seed):
    data, mixture, effects = random_mixture(seed)
    random = np.random.default_rng(seed + 1)
    sparser = Mixture(data, np.where(random.random(4) < 0.5, mixture.layout.forest, -1), 6)
    members = [(sparser, random.normal(0, 0.5, len(sparser.start(data, 1, random))).astype(np.float32))]
    members.append((mixture, effects))
    joint = np.array(
        [sum(joint_by_enumeration(*member, case) for member in members) for case in data.findings]
    )
    found = merge([shape.modes(own) for shape, own in members]).posteriors(data.findings)
    np.testing.assert_allclose(found, joint / joint.sum(axis=1, keepdims=True), rtol=1e-4)


def test_an_understudy_has_not_seen_its_part():
    random = np.random.default_rng(0)
    columns = faults(60)
    learnt = learn(cases := cases_of(**columns))
    assert learnt_from(learnt.network, cases) and not learnt_from(learnt.network, cases_of(**faults(61)))
    assert len(np.unique(np.concatenate(learnt.parts))) == 58  # all but the first of each cause
    # Only rows of this part are "w", and all of them are fibre cuts.
    marked = np.isin(np.arange(60), learnt.parts[2]) & (columns["cause"] == "fibre")
    learnt = learn(
        cases_of(noise=np.where(marked, "w", random.choice(["u", "v"], 60)), cause=columns["cause"])
    )
    assert chance(learnt.network, noise="w") > chance(learnt.understudy(2), noise="w") + 0.05


@pytest.mark.parametrize("learner", [learn, learn_by_search])
def test_the_network_is_near_the_truth_and_counts_an_echo_once(learner):
    network = learner(cases_of(**faults(3000))).network
    assert network["cause"].role == "cause"
    assert chance(network) == pytest.approx(0.3, abs=0.04)
    assert chance(network, los="yes") == pytest.approx(0.27 / 0.41, abs=0.05)
    assert chance(network, los="yes", echo="yes") == pytest.approx(0.27 / 0.41, abs=0.05)
    assert chance(network, level=-38.0) > 0.85 > 0.05 > chance(network, level=-12.0)


def test_our_structure_score_is_pgmpys():
    import pandas as pd
    from pgmpy.structure_score import BDeu

    findings = np.random.default_rng(0).integers([0, -1, 0], [2, 3, 4], (40, 3)).astype(np.int16)
    data = Coded(findings, np.zeros(40, np.int64), np.array([2, 3, 4]), np.zeros(3, bool), 1)
    theirs = BDeu(pd.DataFrame(findings, columns=list("012")).astype("category"))
    for child, above in [(0, []), (1, [0]), (2, [0, 1])]:
        expected = theirs.local_score(str(child), tuple(map(str, above)))
        assert bdeu(data, child, above) == pytest.approx(expected)


def test_columns_that_tell_only_together_and_have_empty_cells():
    random = np.random.default_rng(0)
    bits = random.integers(0, 2, (3, 900))
    a, b, c = np.where(random.random(bits.shape) < 0.2, "", bits.astype(str))
    network = learn(cases_of(a=a, b=b, c=c, cause=np.where(bits.sum(axis=0) % 2, "odd", "even"))).network
    for case in itertools.product("01", repeat=3):
        truth = "odd" if case.count("1") % 2 else "even"
        assert chance(network, truth, **dict(zip("abc", case, strict=True))) > 0.9
    assert chance(network, "odd", a="1", b="0") == pytest.approx(0.5, abs=0.15)


def test_many_faint_signs_are_not_mistaken_for_structure():
    random = np.random.default_rng(0)
    fibre = random.random(1500) < 0.5
    signs = {f"x{j}": np.where(random.random(1500) < 0.45 + 0.1 * fibre, "on", "off") for j in range(60)}
    learnt = learn(cases_of(**signs, cause=np.where(fibre, "fibre", "power")))
    assert all(parents(learnt.network, name) == ["cause_mode"] for name in signs)
    assert learnt.error < 0.28  # the least possible is 0.22


def noise(rows, width, seed=1):
    readings = np.random.default_rng(seed).normal(size=(width, rows)).round(3)
    return {f"x{j}": column for j, column in enumerate(readings)}


def test_bins_and_edges_are_learnt_without_the_held_out_rows():
    learnt = learn(cases := cases_of(**noise(40, 120), cause="ab" * 20))
    assert learnt.error > 0.3
    rest = screen(cases.take(np.delete(np.arange(40), learnt.parts[0])))
    understudy = learnt.understudy(0)
    assert [understudy[v.name].cuts for v in rest.findings] == [v.cuts for v in rest.findings]


def test_the_copies_of_a_row_are_held_out_together():
    columns = {name: np.tile(column, 4) for name, column in noise(50, 10).items()}
    learnt = learn(cases_of(**columns, cause="ab" * 100))
    assert learnt.error > 0.3
    new = [dict(zip(columns, case, strict=True)) for case in np.random.default_rng(2).normal(size=(50, 10))]
    assert np.mean([abs(chance(learnt.network, "a", **case) - 0.5) for case in new]) < 0.2


def test_many_idle_columns_do_not_drown_a_few_that_tell():
    idle, network = noise(200, 60), learn(cases_of(**faults(200), **noise(200, 60))).network
    new = [dict(zip(idle, case, strict=True)) for case in np.random.default_rng(2).normal(size=(30, 60))]
    chances = [chance(network, los="yes", level=-35.0, **case) for case in new]
    assert min(chances) > 0.75 and len(np.unique(np.round(chances, 6))) < 10


def test_many_rows_of_few_columns_give_their_frequencies():
    random = np.random.default_rng(0)
    x, y = random.integers(0, 4, (2, 8000))
    truth = random.dirichlet([0.2] * 6, (4, 4))
    causes = (random.random((8000, 1)) > truth[x, y, :5].cumsum(axis=1)).sum(axis=1)
    network = learn(cases_of(x=x, y=y, cause=causes)).network
    for a, b, cause in itertools.product(range(4), range(4), range(6)):
        share = np.mean(causes[(x == a) & (y == b)] == cause)
        assert chance(network, str(cause), x=str(a), y=str(b)) == pytest.approx(share, abs=0.005)


@pytest.mark.parametrize(("tick", "blank"), [("X", "no"), ("1", "0")])
def test_a_column_of_ticks_and_empty_cells_is_a_finding(tick, blank):
    columns = faults(200)
    learnt = learn(cases_of(los=np.where(columns["los"] == "yes", tick, ""), cause=columns["cause"]))
    assert chance(learnt.network, los=tick) > 0.5 > 0.15 > chance(learnt.network, los=blank)
    assert "Ticked or empty" in learnt.notes[0]


def test_learning_repeats_itself_and_reports_all_its_progress():
    shares = []
    first, second = learn(cases_of(**faults()), report=shares.append), learn(cases_of(**faults()))
    np.testing.assert_array_equal(first.network.flat.values, second.network.flat.values)
    assert sum(shares) == pytest.approx(1)
    assert first.network["cause_mode"].role == "hidden"


def test_required_and_forbidden_edges():
    cases = cases_of(**faults())
    free = learn(cases).network
    assert "los" in parents(free, "echo") or "echo" in parents(free, "los")
    forbid = [("los", "echo"), ("echo", "los"), ("cause", "noise")]
    network = learn(cases, require=[("LOS", "level"), ("echo", "level")], forbid=forbid).network
    assert parents(network, "level") == ["cause", "los", "echo"]
    assert "los" not in parents(network, "echo") and "echo" not in parents(network, "los")
    assert chance(network, noise="u") == pytest.approx(chance(network))
    assert chance(network, los="yes", echo="yes", level=-35.0) > 0.85


def test_one_required_parent_joins_the_mixture():
    network = learn(cases_of(**faults()), require=[("noise", "level")], forbid=[("cause", "los")]).network
    assert parents(network, "level") == ["cause_mode", "noise"]
    assert parents(network, "los") == []


def test_an_edge_forbidden_one_way_is_learnt_the_other_way():
    for parent, child in itertools.permutations(["los", "echo"]):
        assert child in parents(learn(cases_of(**faults()), forbid=[(parent, child)]).network, parent)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"require": [("los", "echo"), ("echo", "los")]}, "cycle"),
        ({"require": [("los", "echo")], "forbid": [("los", "echo")]}, "both required and forbidden"),
        ({"require": [("los", "cause")]}, "points at the cause"),
        ({"forbid": [("loss", "echo")]}, "the nearest is 'los'"),
    ],
)
def test_edges_that_cannot_be(options, message):
    with pytest.raises(InputError, match=message):
        learn(cases_of(**faults()), **options)


def test_columns_that_would_mislead():
    columns = faults(200)
    columns["cause"][0] = "rats"
    extra = {
        "row": range(200),
        "ticket": [f"T{n}" for n in range(200)],
        "day": [f"2024-05-{n % 28 + 1:02}" for n in range(200)],
        "stamp": [1.7e9 + n // 2 * 61.5 for n in range(200)],
        "site": ["paris"] * 200,
        "blank": [""] * 200,
        "verdict": np.char.upper(columns["cause"]),
        "crew": [{"fibre": "c1", "power": "c2", "rats": "c3"}[cause] for cause in columns["cause"]],
    }
    learnt = learn(cases_of(**columns, **extra))
    assert [name for name in extra if name in learnt.network] == ["site", "blank", "crew"]
    for name in (*extra, "rats"):
        assert sum(repr(name) in note for note in learnt.notes) == 1
    # The leak does not keep the other findings from being learnt.
    assert chance(learnt.network, los="yes", level=-35.0) > 0.8
    assert 0 < chance(learnt.network, "rats") < 0.03


def test_a_slip_in_the_labels_does_not_hide_a_leak():
    columns = faults(200)
    crew = np.where(columns["cause"] == "fibre", "c1", "c2")
    crew[0] = "c2" if crew[0] == "c1" else "c1"
    assert ["'crew' alone" in note for note in screen(cases_of(**columns, crew=crew)).notes] == [True]


def test_one_cause_is_too_few_and_two_rows_are_enough():
    with pytest.raises(InputError, match="two causes or more"):
        learn(cases_of(x="uv", cause="aa"))
    assert chance(learn(cases_of(x="uv", cause="ab")).network, "a", x="u") > 0.6
