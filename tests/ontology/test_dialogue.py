from fractions import Fraction
from itertools import combinations, product
from typing import get_args

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from aitia.errors import InputError
from aitia.ontology import dialogue as d
from aitia.ontology import evaluation, selection
from aitia.ontology.debugger import Debugger
from aitia.ontology.export import Repair
from aitia.ontology.hitting import HittingSets, without_supersets
from aitia.ontology.phrases import parse_axioms
from aitia.ontology.problem import fault_from_confidence, fault_from_syntax
from aitia.ontology.reasoner import Undecided
from aitia.ontology.search import NoRepair
from aitia.ontology.selection import Query
from aitia.ontology.terms import NOTHING, THING, term
from tests.ontology.samples import PLANT, functional, load


@pytest.mark.parametrize(
    ("removed", "level"), [(7, Fraction(14, 135)), (4, Fraction(2, 5)), (2, Fraction(4, 9))]
)
def test_cautiousness_adapts_to_the_share_removed(removed, level):
    assert selection.adapt(Fraction(2, 5), Fraction(0), Fraction(1, 2), removed, 9) == level


@pytest.mark.parametrize(
    ("chance_of_yes", "learn_trust", "rises"), [(0.1, True, False), (0.9, True, True), (0.1, False, True)]
)
def test_with_trust_learnt_only_a_surprise_adds_caution(chance_of_yes, learn_trust, rises):
    question = d.Question((THING,), chance_of_yes, tuple((n,) for n in range(9)), (1, 510), ((1, 510),))
    asking = d.Dialogue(d.Settings(learn_trust=learn_trust), phase="asking", question=question)
    assert (d.apply(asking, d.Answer(("no",))).cautiousness > 0) == rises


def test_each_strategy_chooses_as_published():
    bold, even, safe = (Query((n,), (1 << n) - 1, 1023 >> n << n) for n in (1, 5, 7))
    weights = [0.5, *[0.5 / 9] * 9]
    queries = [bold, even, safe]
    chosen = {s: selection.select(queries, weights, s, Fraction(3, 10)) for s in ("ent", "spl", "rio")}
    assert chosen == {"ent": bold, "spl": even, "rio": safe}
    assert selection.select([bold], weights, "rio", Fraction(3, 10)) == bold
    assert selection.entropy_score(Query((0,), 1, 2), [0.25, 0.25, 0.5]) == 0.5


FAMILY = st.lists(st.frozensets(st.integers(0, 7), min_size=1, max_size=4), max_size=7)


@given(
    FAMILY,
    st.lists(st.integers(1, 9), min_size=8, max_size=8),
    st.integers(1, 12),
    st.sampled_from([0, 10**6]),
)
def test_hitting_sets_are_minimal_and_the_cheapest_when_they_say_so(conflicts, costs, count, effort):
    subsets = (frozenset(c) for size in range(9) for c in combinations(range(8), size))
    hitting = {s for s in subsets if all(s & conflict for conflict in conflicts)}
    minimal = {s for s in hitting if not any(s - {member} in hitting for member in s)}
    found, exact = HittingSets(costs).cheapest(without_supersets(conflicts), count, effort)
    assert set(found) <= minimal and len(set(found)) == min(count, len(minimal))
    assert exact or not effort
    if exact:
        assert [sum(costs[a] for a in s) for s in found] == sorted(sum(costs[a] for a in s) for s in minimal)[
            :count
        ]
    assert HittingSets(costs).mend(frozenset({0, 3}), conflicts) in minimal


def test_every_phase_meets_every_event():
    axiom = term("SubClassOf", THING, NOTHING)
    question = d.Question((axiom,), 0.5, ((0,), (1,)), (1, 2), ((1, 2),))
    events = {
        d.Answer(("yes",)): "thinking",
        d.AddTests((axiom,)): "thinking",
        d.Undo(): "thinking",
        d.Retry(): "thinking",
        d.Accept(d.Diagnosis((0,), 1)): "accepted",
        d.Ask(question): "asking",
        d.Conclude("exact", ()): "concluded",
        d.Clash("no"): "clash",
        d.GiveUp("late"): "unknown",
    }
    assert set(map(type, events)) == set(get_args(d.Event))
    for phase, event in product(get_args(d.Phase), events):
        before = d.Dialogue(turns=(d.Turn(None, (axiom,)),), phase=phase, question=question)
        if (phase, type(event)) in d.TRANSITIONS:
            assert d.apply(before, event).phase == events[event]
        else:
            with pytest.raises(d.OutOfTurn, match=phase):
                d.apply(before, event)


@pytest.fixture
def plant(hermit):
    return Debugger(load(hermit, PLANT), hermit)


def step(debugger, dialogue, event):
    return debugger.advance(d.apply(dialogue, event))


def typed(debugger, *texts):
    return parse_axioms(texts, debugger.names)


def shown(debugger, diagnosis):
    return {debugger.names.text(debugger.problem.axioms[n].term) for n in diagnosis.axioms}


def test_priors(plant):
    (axiom,) = typed(plant, "Duct SubClassOf fedBy some (Duct and Supply and not Passive)")
    assert fault_from_syntax(axiom) == pytest.approx(1 - 0.99**2 * 0.95 * 0.999**2)
    assert [fault_from_confidence(v) for v in (0, 0.5, 1)] == [0.49, 0.25, 0.01]


def test_answers_axiom_by_axiom_on_a_new_debugger_each_time(hermit, plant):
    wrong = typed(plant, "Splitter SubClassOf Amplifier", "fedBy Range Supply")
    dialogue = plant.advance(d.Dialogue(d.Settings("spl", max_axioms=3)))
    while dialogue.question:
        answer = d.Answer(tuple("no" if axiom in wrong else "yes" for axiom in dialogue.question.axioms))
        stored = msgspec.msgpack.decode(msgspec.msgpack.encode(dialogue), type=d.Dialogue)
        dialogue = step(Debugger(plant.problem, hermit), stored, answer)
        assert d.apply(dialogue, d.Undo()) == stored
    assert dialogue.verdict == "exact"
    assert {axiom.term for axiom in Repair.of(plant.problem, dialogue).removed} == set(wrong)


def test_skipped_axioms_are_not_asked_again(plant):
    dialogue, asked = plant.advance(d.Dialogue()), []
    while dialogue.question:
        asked += dialogue.question.axioms
        dialogue = step(plant, dialogue, d.Answer(("unknown",)))
    assert len(asked) == len(set(asked)) == 7 and dialogue.verdict == "skipped"
    with pytest.raises(d.OutOfTurn):
        Repair.of(plant.problem, dialogue)
    with pytest.raises(InputError, match="does not repair"):
        plant.accept(dialogue, dialogue.diagnoses[0].axioms[:1])
    assert plant.accept(dialogue, dialogue.diagnoses[1].axioms).diagnoses == dialogue.diagnoses[1:2]


@pytest.mark.parametrize(
    ("choice", "verdict"), [({"threshold": 0.01}, "probable"), ({"max_questions": 1}, "budget")]
)
def test_stopping_early_is_labelled(plant, choice, verdict):
    dialogue = plant.advance(d.Dialogue(d.Settings().changed(choice)))
    while dialogue.question:
        dialogue = step(plant, dialogue, d.Answer(("no",)))
    assert dialogue.verdict == verdict and len(dialogue.diagnoses) > 1 and not dialogue.finished


def test_test_cases_steer_the_diagnoses(plant):
    holds = typed(plant, "WideSplitter SubClassOf Passive", "Duct DisjointWith Supply")
    dialogue = d.apply(d.Dialogue(), d.AddTests(holds, (typed(plant, "Splitter SubClassOf Powered"),)))
    listing = plant.diagnoses(dialogue)
    assert listing.complete and sum(found.probability for found in listing.diagnoses) == pytest.approx(1)
    first = ("Splitter SubClassOf Amplifier", "Amplifier SubClassOf Powered")
    second = ("fedBy Range Supply", "'patch panel #1' SubClassOf fedBy some Duct")
    assert {frozenset(shown(plant, found)) for found in listing.diagnoses} == set(
        map(frozenset, product(first, second))
    )


def test_a_diagnosis_that_did_not_foresee_an_answer_weighs_half(hermit):
    debugger = Debugger(
        load(hermit, functional("SubClassOf(:A :B) SubClassOf(:B :C) DisjointClasses(:A :C)")), hermit
    )
    question = d.Question(typed(debugger, "B SubClassOf C or A"), 0.5, ((), ()), (0, 0), ((0, 0),))
    dialogue = d.apply(d.Dialogue(phase="asking", question=question), d.Answer(("yes",)))
    weights = {min(shown(debugger, f)): f.probability for f in debugger.diagnoses(dialogue).diagnoses}
    assert weights == pytest.approx({"A SubClassOf B": 0.4, "A DisjointWith C": 0.4, "B SubClassOf C": 0.2})


@pytest.mark.parametrize(
    ("stated", "follows", "not_so"),
    [
        ("SubObjectPropertyOf(:r :s) SubObjectPropertyOf(:s :t)", "r SubPropertyOf t", "t SubPropertyOf r"),
        ("SubDataPropertyOf(:p :q) SubDataPropertyOf(:q :u)", "p SubPropertyOf u", "u SubPropertyOf p"),
        ("TransitiveObjectProperty(:r) InverseObjectProperties(:r :s)", "Transitive: s", "Symmetric: s"),
        ("AsymmetricObjectProperty(:r) SubObjectPropertyOf(:s :r)", "Asymmetric: s", "r DisjointWith s"),
        ("FunctionalObjectProperty(:r) SubObjectPropertyOf(:s :r)", "Functional: s", "InverseFunctional: s"),
        ("ObjectPropertyAssertion(:r :x :y) ObjectPropertyRange(:r :A)", "y Type A", "x Type A"),
    ],
)
def test_what_must_not_follow_may_be_any_kind_of_axiom(hermit, stated, follows, not_so):
    debugger = Debugger(load(hermit, functional(stated)), hermit)
    for text, expected in ((follows, [(0,), (1,)]), (not_so, [()])):
        dialogue = d.apply(d.Dialogue(), d.AddTests(fails=(typed(debugger, text),)))
        assert sorted(found.axioms for found in debugger.diagnoses(dialogue).diagnoses) == expected


def test_contradictory_answers_name_the_clash_and_can_be_undone(plant):
    affirmed = step(plant, d.Dialogue(), d.AddTests(typed(plant, "Splitter SubClassOf Amplifier")))
    affirmed = step(plant, affirmed, d.AddTests(typed(plant, "Amplifier SubClassOf Powered")))
    clash = step(plant, affirmed, d.AddTests(fails=(typed(plant, "Splitter SubClassOf Powered"),)))
    assert clash.phase == "clash" and "step 1, 2, 3" in clash.trouble
    assert "entail Splitter SubClassOf Powered" in clash.trouble and "Passive" not in clash.trouble
    assert step(plant, clash, d.Undo()).phase == "asking"


def test_trusted_axioms_that_clash_are_named(hermit):
    with pytest.raises(NoRepair) as caught:
        Debugger(load(hermit, PLANT, trusted=["file0"]), hermit).advance(d.Dialogue())
    assert len(caught.value.axioms) in (3, 4)


def test_a_timeout_means_unknown_and_loses_no_answer(hermit, plant, monkeypatch):
    dialogue = plant.advance(d.Dialogue())

    def late(axioms, classes):
        raise Undecided("unknown: too late")

    with monkeypatch.context() as patch:
        patch.setattr(hermit, "unsatisfiable", late)
        while dialogue.question:
            dialogue = step(plant, dialogue, d.Answer(("yes",)))
    assert dialogue.phase == "unknown" and not dialogue.diagnoses
    resumed = step(plant, dialogue, d.Retry())
    assert resumed.verdict == "exact" and resumed.turns == dialogue.turns


def test_learning_whom_to_trust_saves_questions_under_misleading_priors(hermit):
    chains = " ".join(
        f"SubClassOf(:A{n} :B{n}) SubClassOf(:B{n} :C{n}) "
        f"SubClassOf(:C{n} :D{n}) DisjointClasses(:D{n} :E{n})"
        for n in range(6)
    )
    rows = "".join(f"urn:test#A{n}\trdfs:subClassOf\turn:test#E{n}\n" for n in range(6))
    problem = load(hermit, functional(chains), aligned=["subject_id\tpredicate_id\tobject_id\n" + rows])
    (target,) = evaluation.draw_targets(problem, hermit, 1, 0, [])
    posed = evaluation.with_priors(problem, "misleading", target)
    plain, learning = (
        evaluation.simulate(posed, hermit, target, d.Settings(learn_trust=learn), lambda: 0.0)[0]
        for learn in (False, True)
    )
    assert plain.found_target and learning.found_target and learning.questions < plain.questions
