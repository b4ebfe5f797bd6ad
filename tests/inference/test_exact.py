"""Every exact query against enumeration, on both the circuit and the pruned path."""

import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from aitia.errors import ImpossibleEvidence
from aitia.models import BayesianNetwork, FactorGraph, Table
from tests import oracle

seeds = st.integers(0, 2**32)
kinds = st.sampled_from([oracle.random_network, oracle.random_markov])


def compiled(model, circuit):
    engine = model.compile()
    if not circuit:
        engine.solver._circuit = None
    return engine


def assert_matches(result, model, table):
    assert result.log10_evidence == pytest.approx(math.log10(table.sum()), abs=1e-11)
    for name in result:
        assert result.array(name) == pytest.approx(
            oracle.marginal(model, table, [name]) / table.sum(), abs=1e-12
        )


@given(seeds, kinds, st.booleans(), st.booleans())
@settings(max_examples=400)
def test_posteriors_or_a_minimal_clash(seed, kind, circuit, targeted):
    rng = np.random.default_rng(seed)
    model = kind(rng)
    evidence = oracle.random_evidence(rng, model, soft=0.3)
    targets = [v.name for v in model.variables if not targeted or rng.random() < 0.3]
    table = oracle.joint(model, evidence)
    engine = compiled(model, circuit)
    if table.any():
        result = engine.posteriors(evidence, targets if targeted else None)
        assert list(result) == targets
        assert_matches(result, model, table)
        return
    with pytest.raises(ImpossibleEvidence) as caught:
        engine.posteriors(evidence)
    clash = caught.value.clash
    assert not oracle.joint(model, clash).any()
    for spared in clash:
        assert oracle.joint(model, {name: f for name, f in clash.items() if name != spared}).any()


@given(seeds, kinds, st.booleans(), st.integers(0, 30))
@settings(max_examples=40)
def test_batches(seed, kind, circuit, count):
    rng = np.random.default_rng(seed)
    model = kind(rng, 5)
    cases = [oracle.random_evidence(rng, model) for _ in range(count)]
    cases = [case for case in cases if oracle.joint(model, case).any()]
    positions = [[v.index(case[v.name]) if v.name in case else -1 for v in model.variables] for case in cases]
    engine = compiled(model, circuit)
    named = engine.batch(cases)
    numbered = engine.batch(np.array(positions, np.int8).reshape(-1, 5), targets=["v3", "v1"])
    assert len(named) == len(numbered) == len(cases)
    for case, *results in zip(cases, named, numbered, strict=True):
        for result in results:
            assert_matches(result, model, oracle.joint(model, case))
    assert numbered.array("v3") == pytest.approx(named.array("v3"))


@given(seeds, kinds)
@settings(max_examples=150)
def test_joints(seed, kind):
    rng = np.random.default_rng(seed)
    model = kind(rng)
    evidence = oracle.random_evidence(rng, model, soft=0.3)
    names = [f"v{i}" for i in rng.permutation(7)[: rng.integers(1, 5)]]
    table = oracle.marginal(model, oracle.joint(model, evidence), names)
    if table.any():
        assert model.compile().joint(names, evidence) == pytest.approx(table / table.sum(), abs=1e-12)
    else:
        with pytest.raises(ImpossibleEvidence):
            model.compile().joint(names, evidence)


@given(seeds, st.booleans())
@settings(max_examples=60)
def test_derivatives_hold_at_zeros(seed, directed):
    rng = np.random.default_rng(seed)
    model = oracle.random_network(rng, 4, gates=0) if directed else oracle.random_markov(rng, 4)
    evidence = oracle.random_evidence(rng, model, share=0.5, soft=0.3)
    found = model.compile().derivatives(evidence)
    scale = 10**found.log10_scale
    assert found.value * scale == pytest.approx(oracle.joint(model, evidence).sum())
    by_table, by_weight = [], []
    for factor in model.factors:
        others = FactorGraph(model.variables, [other for other in model.factors if other is not factor])
        by_table += oracle.marginal(
            model, oracle.joint(others, evidence), [v.name for v in factor.scope]
        ).flat
    for variable in model.variables:
        rest = {name: finding for name, finding in evidence.items() if name != variable.name}
        by_weight += oracle.marginal(model, oracle.joint(model, rest), [variable.name]).flat
    assert found.tables * scale == pytest.approx(by_table)
    assert found.weights * scale == pytest.approx(by_weight)


def test_new_numbers_reuse_the_plans_of_the_same_structure():
    rng = np.random.default_rng(3)
    old = oracle.random_network(rng, gates=0)
    new = BayesianNetwork(
        old.variables, [Table(f.scope, oracle.random_rows(rng, f.values.shape)) for f in old.factors]
    )
    first, second = old.compile(), new.compile()
    assert first.solver._planner is second.solver._planner
    assert_matches(first.posteriors(), old, oracle.joint(old))
    assert_matches(second.posteriors(), new, oracle.joint(new))


@pytest.mark.parametrize("circuit", [True, False])
def test_threads_share_one_engine(circuit):
    rng = np.random.default_rng(1)
    model = oracle.random_network(rng, 40)
    cases = [{v.name: rng.random(len(v)) + 0.1 for v in model.variables[i % 7 :: 7]} for i in range(400)]
    with ThreadPoolExecutor(8) as pool:
        together = list(pool.map(compiled(model, circuit).posteriors, cases))
    assert together == list(map(compiled(model, circuit).posteriors, cases))
