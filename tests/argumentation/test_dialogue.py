import itertools

import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace
from pytest import approx

from aitia.argumentation import (
    BARMAS,
    DEFAULT,
    Absence,
    Act,
    Argument,
    CaseAgent,
    Coalition,
    Dialogue,
    Dispute,
    Member,
    Observation,
    Phase,
    Relation,
    Reply,
    Settings,
    Statement,
    reconcile,
)
from aitia.argumentation.coalition import run
from aitia.argumentation.dialogue import TRANSITIONS, Event, advance
from aitia.argumentation.statements import update
from aitia.errors import InputError
from tests.argumentation.networks import EVEN, A, B, domains, enumerated, naive_bayes, probabilities

CASE = {"los": "yes", "volt": "yes"}
SEEDS = st.integers(0, 2**32 - 1)


def start(agents, cases, settings=DEFAULT, **options):
    """A dialogue in which each agent has a case of its own."""
    advocates = {agent.name: agent.join(case) for agent, case in zip(agents, cases, strict=True)}
    return Dialogue("case", [agent.member for agent in agents], settings, **options), advocates


def rivals(rng):
    """Agents with unrelated models and mixed policies, and a case."""
    agents, case = [], {}
    for i in range(3):
        model, columns = domains(rng, 3)
        share = {name: str(rng.choice(["evidence", "likelihoods"])) for name in columns[i]}
        agents.append(CaseAgent(f"agent{i}", model, columns[i], share))
        case |= {name: str(rng.choice(["lo", "hi", ""])) for name in columns[i]}
    return agents, case


def absent(agent, turn):
    return Reply(agent, turn.round, Act.ABSENT, absence=Absence.TIMEOUT)


@pytest.mark.parametrize(("phase", "event"), list(itertools.product(Phase, Event)))
def test_every_phase_and_event(phase, event):
    if phase is Phase.CLOSED and event in (Event.NEWS, Event.QUIET):
        with pytest.raises(RuntimeError, match=f"CLOSED.*{event.name}"):
            advance(phase, event)
    else:
        assert (TRANSITIONS[phase, event] is Phase.CLOSED) == (event in (Event.QUIET, Event.CUT))


@given(SEEDS, st.sampled_from([DEFAULT, BARMAS]), st.booleans())
def test_a_pass_in_advance_is_one_that_the_agent_would_have_made(seed, settings, probing):
    agents, case = rivals(np.random.default_rng(seed))
    for agent in agents if probing else ():
        agent.probe = lambda _, known, own=agent.observes: dict.fromkeys(
            sorted(set(own) - set(known))[:1], "hi"
        )
        agent.member = replace(agent.member, probes=True)
    expected = run(*start(agents, [case] * 3, settings))
    dialogue, advocates = start(agents, [case] * 3, settings)
    while turns := dialogue.turns():
        for name, turn in turns.items():
            dialogue.receive(replace(advocates[name].answer(turn), rests=False))
    called = dialogue.diagnosis()
    assert [e.reply for e in called.transcript] == [
        replace(e.reply, rests=False) for e in expected.transcript
    ]
    assert (called.causes, called.rounds) == (expected.causes, expected.rounds)


@given(SEEDS, st.sampled_from([DEFAULT, BARMAS]))
def test_repeated_and_reordered_messages_change_nothing(seed, settings):
    rng = np.random.default_rng(seed)
    agents, case = rivals(rng)
    expected = Coalition(agents, settings).diagnose(case)
    dialogue, advocates = start(agents[::-1], [case] * 3, settings)
    sent = []
    while turns := dialogue.turns():
        for name, turn in turns.items():
            sent += [advocates[name].answer(turn), advocates[name].answer(turn)]
        for position in rng.permutation(len(sent)):
            dialogue.receive(sent[position])
    result = dialogue.diagnosis()
    assert (result.causes, result.transcript, result.revision) == (expected.causes, expected.transcript, 1)
    assert not result.partial


@given(SEEDS, st.sampled_from([DEFAULT, BARMAS]))
def test_no_message_holds_a_private_variable_or_returns_to_its_author(seed, settings):
    agents, case = rivals(np.random.default_rng(seed))
    agents = [
        CaseAgent(a.name, a.model, a.observes, "likelihoods" if i else "evidence")
        for i, a in enumerate(agents)
    ]
    case |= {"d1_0": "hi", "d2_0": "never seen"}
    dialogue, advocates = start(agents, [case] * 3, settings)
    while turns := dialogue.turns():
        for name, turn in turns.items():
            reply = advocates[name].answer(turn)
            dialogue.receive(reply)
            assert all(heard.author != name and not heard.proposals for heard in turn.heard)
            assert not any(variable.startswith(("d1", "d2")) for variable in turn.evidence)
            if name != "agent0":
                assert not any(
                    word in msgspec.json.encode(reply) for word in (b"d1_", b"d2_", b'"hi"', b"never")
                )


def test_assumptions_rest_on_shared_readings_alone():
    agent = CaseAgent("a", A, ["los", "volt"], {"los": "evidence"})
    told = [
        Coalition([agent], BARMAS).diagnose(CASE | {"volt": v}).arguments[0].assumptions
        for v in ("yes", "no")
    ]
    assert told[0] == told[1] and [s.variables for s in told[0]] == [("temp",)]


def test_a_late_argument_opens_a_new_revision():
    agents = [CaseAgent("a", A, ["los"], "evidence"), CaseAgent("b", B, ["volt"], "evidence")]
    dialogue, advocates = start(agents, [CASE, CASE])
    turn = dialogue.turns()["b"]
    dialogue.receive(absent("b", turn))
    first = run(dialogue, advocates)
    assert (first.revision, first.partial, first.missing) == (1, True, {"b": Absence.TIMEOUT})
    assert probabilities(first) == approx(enumerated(A, {"los": "yes"}))
    dialogue.receive(advocates["b"].answer(turn))
    second = run(dialogue, advocates)
    assert (second.revision, second.partial) == (2, False)
    assert second.causes == Coalition(agents).diagnose(CASE).causes


@pytest.mark.parametrize("lost", ["a", "b"])
@pytest.mark.parametrize("share", ["evidence", "likelihoods"])
def test_a_reading_counts_once_when_one_of_its_observers_goes_missing(lost, share):
    dialogue, advocates = start([CaseAgent("a", A, ["los"], share), CaseAgent("b", A, ["los"])], [CASE, CASE])
    while turns := dialogue.turns():
        for name, turn in turns.items():
            gone = name == lost and turn.round > 1
            dialogue.receive(absent(name, turn) if gone else advocates[name].answer(turn))
    assert probabilities(dialogue.diagnosis()) == approx(enumerated(A, {"los": "yes"}))


def test_a_contested_reading_is_counted_by_whoever_has_it():
    agents = [CaseAgent(name, A, ["los"]) for name in "ab"]
    assert probabilities(run(*start(agents, [{}, CASE]))) == approx(enumerated(A, {"los": "yes"}))


def test_an_agent_may_restart_between_any_two_rounds():
    agents, case = rivals(np.random.default_rng(3))
    expected = Coalition(agents).diagnose(case)
    for restart in range(2, expected.rounds + 1):
        dialogue, advocates = start(agents, [case] * 3)
        while turns := dialogue.turns():
            if dialogue.round == restart:
                advocates = {agent.name: agent.join(case) for agent in agents}
            for name, turn in turns.items():
                dialogue.receive(advocates[name].answer(turn))
        assert dialogue.diagnosis().causes == expected.causes


def test_round_cap_and_deadline_mark_the_result_partial():
    agents = [CaseAgent("a", A, ["los"], "evidence"), CaseAgent("b", B, ["volt"], "evidence")]
    capped = Coalition(agents, msgspec.structs.replace(BARMAS, max_rounds=2)).diagnose(CASE)
    assert capped.partial and capped.rounds == 2 and capped.causes[0].cause == "power"
    dialogue, advocates = start(agents, [CASE, CASE], BARMAS)
    dialogue.receive(advocates["a"].answer(dialogue.turns()["a"]))
    dialogue.cut()
    result = dialogue.diagnosis()
    assert result.partial and result.missing == {"b": Absence.TIMEOUT} and not dialogue.turns()
    assert probabilities(result)["link"] == approx(0.6)


def test_agents_decline_a_subject_that_they_do_not_model():
    dialogue, advocates = start(
        [CaseAgent("a", A), CaseAgent("b", B, ["los"], cause="temp")], [CASE, CASE], subject="fault"
    )
    result = run(dialogue, advocates)
    assert result.participants == ["a"] and not result.partial
    assert [e.reply.act for e in result.transcript if e.reply.agent == "b"] == [Act.DECLINE]


def test_sources_that_disagree_make_a_dispute():
    agents = [CaseAgent("a", A, ["los", "volt"], "evidence"), CaseAgent("b", A, ["los", "volt"], "evidence")]
    result = run(*start(agents, [CASE, {"los": "no", "volt": "YES"}]))
    assert result.disputes == (Dispute("los", (("a", "yes"), ("b", "no"))),)
    assert probabilities(result) == approx(enumerated(A, {"volt": "yes"}))


def test_a_newer_reading_replaces_or_withdraws_an_older_one():
    observations = [
        Observation("x", "1", "snmp", 1),
        Observation("x", "2", "snmp", 2),
        Observation("x", "2.0", "probe", 0),
        Observation("y", "up", "snmp", 1),
        Observation("y", "", "snmp", 2),
    ]
    assert all(reconcile(order) == ({"x": "2.0"}, ()) for order in itertools.permutations(observations))


def test_an_unknown_state_is_unobserved_and_reported():
    result = Coalition([CaseAgent("a", A, share="evidence")]).diagnose({"los": "maybe", "volt": "Yes"})
    assert result.unknown == [Observation("los", "maybe", "a")]
    assert probabilities(result) == approx(enumerated(A, {"volt": "yes"}))


def test_impossible_private_readings_withdraw_the_agent_without_naming_them():
    strict = CaseAgent("strict", naive_bayes(EVEN, fuse=(1, 0), lamp=(0, 1)))
    result = Coalition([strict, CaseAgent("a", A)]).diagnose(CASE | {"fuse": "yes", "lamp": "yes"})
    assert result.missing == {"strict": Absence.IMPOSSIBLE_EVIDENCE}
    assert "fuse" not in repr(result) and probabilities(result) == approx(enumerated(A, CASE))


@pytest.mark.parametrize("share", ["evidence", "likelihoods"])
def test_contrariness_makes_an_agent_probe(share):
    calls = []

    def thermometer(case, known):
        calls.append(case)
        return {"temp": "yes"}

    other = naive_bayes(EVEN, los=(0.9, 0.6), volt=(0.01, 0.99), temp=(0.4, 0.6))
    agents = [
        CaseAgent("a", A, ["los", "temp"], share, probe=thermometer),
        CaseAgent("b", other, ["volt"], share),
    ]
    result = Coalition(agents).diagnose(CASE, "outage")
    assert calls[0] == "outage" and not result.partial
    assert result.causes == Coalition(agents).diagnose(CASE | {"temp": "yes"}).causes
    assert any(Relation.CONTRARINESS in entry.relations.values() for entry in result.transcript)
    calls.clear()
    Coalition(agents).diagnose({"los": "yes"})
    assert not calls


def test_dissent():
    agents = [CaseAgent("a", A, ["los"]), CaseAgent("b", B, ["volt"])]
    assert Coalition(agents).diagnose(CASE).dissenters == ["a"]


class Border:
    """One domain's side of two border links: a cause of its own, given what the other side says of both."""

    LINKS = ("east", "west")

    def __init__(self, name, says, downs):
        self.name, self.says, self.downs, self.heard = name, says, downs, None

    def answer(self, turn):
        if turn.heard == self.heard:
            return Reply(self.name, turn.round, Act.PASS)
        self.heard = turn.heard
        assumed = Statement(self.LINKS, (("up", "up"), ("down", "down")), (0.9, 0.1))
        for argument in turn.heard:
            assumed = update(assumed, argument.likelihoods[0])
        blame = self.downs * assumed.weights[1]
        proposal = Statement.over(f"router_{self.name}", ("dead", "fine"), (blame, 1 - blame))
        argument = Argument(
            self.name, likelihoods=(self.says,), assumptions=(assumed,), proposals=(proposal,)
        )
        return Reply(self.name, turn.round, Act.ARGUE, argument)


def test_several_causes_and_sparse_factors_over_a_boundary():
    alarmed = Statement(Border.LINKS, (("down", "down"),), (1.0,), remainder=1 / 81)
    silent = Statement(Border.LINKS, (("up", "up"),), (1.0,), remainder=1.0)
    advocates = {"north": Border("north", alarmed, 0.1), "south": Border("south", silent, 1.0)}
    result = run(Dialogue("case", map(Member, advocates)), advocates)
    dead = {cause.variable: cause.probability for cause in result.causes if cause.cause == "dead"}
    assert dead == approx({"router_north": 0.01, "router_south": 0.9})
    assert result.transcript[0].relations == {"south": Relation.CLARIFICATION}


def test_replies_that_were_never_asked_for_are_refused():
    dialogue = Dialogue("case", [Member("a")])
    for reply in (Reply("b", 1, Act.PASS), Reply("a", 2, Act.PASS), Reply("a", 1, Act.ARGUE, Argument("b"))):
        with pytest.raises(InputError):
            dialogue.receive(reply)


@pytest.mark.parametrize("options", [{"threshold": 0}, {"max_rounds": 1}, {"trust": {"a": 2}}])
def test_senseless_settings_are_refused(options):
    with pytest.raises(InputError, match=next(iter(options))):
        Settings(**options)
