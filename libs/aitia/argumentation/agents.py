"""An agent that reasons about cases with one fixed network, learnt or built by hand."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Literal, Protocol, get_args

from aitia.argumentation.adoption import clarifications, jeffrey
from aitia.argumentation.evidence import Dispute, Readings, alias, position
from aitia.argumentation.messages import NONE, Absence, Act, Argument, Baseline, Member, Reply, Turn
from aitia.argumentation.statements import Statement, ratio, update
from aitia.errors import ImpossibleEvidence, InputError, unknown
from aitia.formats.building import some
from aitia.models import BayesianNetwork, Variable

Policy = Literal["evidence", "likelihoods"]

_SPELLINGS_KEPT = 100  # per variable
_NAME = re.compile(r"\w[\w.-]{0,62}")


class Probe(Protocol):
    """A way to measure something more when proposals are contrary."""

    def __call__(self, case: str, known: Readings, /) -> Readings:
        """Further readings of variables that the agent observes; none when nothing is left to measure."""


def check_name(name: str) -> None:
    if not _NAME.fullmatch(name):
        raise InputError(f"an agent's name is up to 63 letters, digits, '_', '.' and '-', not {name!r}")


def _cause(model: BayesianNetwork, name: str | None, observes: Sequence[str] | None) -> Variable:
    if name is not None:
        return model[name]
    marked = [variable for variable in model.variables if variable.role == "cause"]
    if len(marked) > 1:
        names = some([variable.name for variable in marked])
        raise InputError(f"the model marks several causes ({names}); name the one to diagnose with `cause`")
    return marked[0] if marked else _evident_cause(model, set(observes or ()))


def _evident_cause(model: BayesianNetwork, observed: set[str]) -> Variable:
    """The only variable that is not observed, or the one that is a parent of every other."""
    unseen = [v for v in model.variables if v.name not in observed and v.role is None]
    children = Counter(parent.name for factor in model.factors for parent in factor.parents)
    roots = [v for v in unseen if children[v.name] == len(model.variables) - 1]
    if len(unseen) == 1 or (roots and observed):
        return (roots or unseen)[0]
    choice = f" (one of {some([variable.name for variable in unseen])})" if unseen else ""
    raise InputError(f"the model marks no cause; name the variable to diagnose with `cause`{choice}")


def _shared(observes: Sequence[str], share: Policy | Mapping[str, Policy]) -> frozenset[str]:
    for policy in [share] if isinstance(share, str) else share.values():
        if policy not in get_args(Policy):
            raise unknown("policy", policy, get_args(Policy), "in `share`")
    if isinstance(share, str):
        return frozenset(observes if share == "evidence" else ())
    for name in sorted(share.keys() - observes):
        raise unknown("variable", name, observes, "in `share`")
    return frozenset(name for name, policy in share.items() if policy == "evidence")


class CaseAgent:
    """`share` is one policy for all that it observes, or a policy by variable; the default is likelihoods.

    With `measure(case, variable)` it probes by itself, for the reading of most value.

    It holds nothing of any case, so threads may use it together.
    """

    def __init__(
        self,
        name: str,
        model: BayesianNetwork,
        observes: Iterable[str] | None = None,
        share: Policy | Mapping[str, Policy] = "likelihoods",
        *,
        cause: str | None = None,
        probe: Probe | None = None,
        measure: Callable[[str, str], str | None] | None = None,
    ):
        check_name(name)
        self.name = name
        self.model = model
        if measure and not probe:
            from aitia.argumentation.explaining import InformedProbe  # which needs this module

            probe = InformedProbe(self, measure)
        self.probe = probe
        observes = None if observes is None else list(observes)
        self.cause = _cause(model, cause, observes)
        findings = [v for v in model.variables if v is not self.cause and v.role != "hidden"]
        self.observes = tuple(dict.fromkeys((v.name for v in findings) if observes is None else observes))
        if self.cause.name in self.observes:
            raise InputError(f"{self.cause.name!r} is the cause to diagnose, so it cannot be observed")
        self.shared = _shared(self.observes, share)
        self.member = Member(name, frozenset(map(alias, self.observes)), probe is not None)
        self.engine = model.compile()
        self.findings = {variable.name: variable for variable in findings}
        self.numeric = [variable.name for variable in findings if variable.cuts is not None]
        # The state that each reading means. Numbers and other spellings are added as they are met.
        self._states = {v.name: {state: state for state in v.states} for v in findings}
        self._causes = tuple((state,) for state in self.cause.states)
        self._scope = (self.cause.name,)
        self.prior = Baseline(NONE, self.belief({}))
        # Assumptions name variables of the model, which only an agent that shares evidence may do.
        private = set(self.observes) - self.shared
        openly = self.shared or share == "evidence"
        self._assumable = [v for v in findings if openly and v.name not in private]

    def join(self, case: Readings, disputes: Iterable[Dispute] = ()) -> "CaseAdvocate":
        """Its side of one dialogue. Of `case` it takes only what it observes; an empty reading is none."""
        readings = {name: value for name in self.observes if (value := case.get(name))}
        return CaseAdvocate(self, readings, tuple([d for d in disputes if d.variable in self.shared]))

    def interpret(self, readings: Readings) -> tuple[dict[str, str], dict[str, str]]:
        """The model's state for each reading, and the readings for which it has none.

        Readings of variables that the model lacks are in neither.
        """
        states, strange = {}, {}
        for name, value in readings.items():
            known = self._states.get(name)
            if known is None:
                continue
            if (state := known.get(value)) is None:
                if (at := position(self.findings[name], value)) is None:
                    strange[name] = value
                    continue
                state = self.findings[name].states[at]
                if len(known) < _SPELLINGS_KEPT and len(value) < 32:
                    known[value] = state
            states[name] = state
        return states, strange

    def clash(self, readings: Readings) -> dict[str, str]:
        """Readings that the model rules out together, with none to spare; empty if it allows them all."""
        try:
            self.belief(self.interpret(readings)[0])
        except ImpossibleEvidence as error:
            return {name: readings[name] for name in error.clash}
        return {}

    def belief(
        self, states: Mapping[str, str], adopted: Mapping[str, Sequence[float]] | None = None
    ) -> Statement:
        if adopted:
            weights = jeffrey(self.engine, states, adopted, self.cause.name)
        else:
            weights = self.engine.posteriors(states, self._scope).array(self.cause.name)
        return Statement(self._scope, self._causes, tuple(weights.tolist()))

    def assumptions(self, states: Mapping[str, str]) -> tuple[Statement, ...]:
        unseen = [variable for variable in self._assumable if variable.name not in states]
        if not unseen:
            return ()
        result = self.engine.posteriors(states, [variable.name for variable in unseen])
        return tuple(Statement.over(v.name, v.states, result.array(v.name).tolist()) for v in unseen)


class CaseAdvocate:
    """A `CaseAgent` in one dialogue.

    Its proposal is its own opinion, from the shared readings and its private ones. It leaves the others'
    likelihoods to the manager, so nothing that it says can be an echo.
    """

    def __init__(self, agent: CaseAgent, readings: dict[str, str], disputes: tuple[Dispute, ...]):
        self.agent = agent
        self._disputes = disputes
        self._shared: Readings = {}
        self._private: Readings = {}
        self._untabled: Readings = {}  # shared readings that the manager has yet to get
        self._take(readings)
        self._reply: Reply | None = None
        self._grounds: object = None  # what the last argument was computed from
        self._assumptions: tuple[Statement, ...] = ()
        self._adopted: Mapping[str, Sequence[float]] = {}

    def answer(self, turn: Turn) -> Reply:
        if self._reply is None or self._reply.round != turn.round:
            try:
                self._reply = self._decide(turn)
            except ImpossibleEvidence:
                # The clash may name private readings. The agent's own operators can ask for it.
                self._reply = Reply(
                    self.agent.name, turn.round, Act.ABSENT, None, Absence.IMPOSSIBLE_EVIDENCE
                )
        return self._reply

    def _take(self, readings: dict[str, str]) -> None:
        shared = self.agent.shared
        if shared.issuperset(readings):
            self._untabled = readings
        elif not shared:
            self._private = {**self._private, **readings}
        else:
            self._untabled = {name: value for name, value in readings.items() if name in shared}
            self._private = {**self._private, **{n: v for n, v in readings.items() if n not in shared}}
        self._shared = {**self._shared, **self._untabled}

    def _decide(self, turn: Turn) -> Reply:
        agent = self.agent
        if turn.subject and turn.subject != agent.cause.name:
            return Reply(agent.name, turn.round, Act.DECLINE)
        if turn.opposed and agent.probe:
            known = {**self._private, **self._shared, **turn.evidence}
            found = agent.probe(turn.case, known)
            self._take({n: v for n, v in found.items() if v and n in agent.observes and n not in known})
        untabled, self._untabled = self._untabled, {}
        if untabled and turn.round == 1 and not turn.adopt:
            # Any proposal would fall to the others' readings a round later, so it is not computed.
            opening = Argument(agent.name, turn.basis, self._shared, disputes=self._disputes)
            return Reply(agent.name, turn.round, Act.ARGUE, opening)
        grounds = turn.grounds, len(untabled), len(self._private)
        stale = grounds != self._grounds
        if not stale and not turn.adopt:
            return Reply(agent.name, turn.round, Act.PASS)
        self._grounds = grounds
        public, strange = agent.interpret({**untabled, **turn.evidence})
        if turn.adopt and not self._reconsider(turn, public, stale):
            return Reply(agent.name, turn.round, Act.PASS)
        argument = self._argue(turn, public, strange)
        return Reply(agent.name, turn.round, Act.ARGUE, argument, rests=not (turn.adopt or untabled))

    def _reconsider(self, turn: Turn, public: Mapping[str, str], stale: bool) -> bool:
        """Bring assumptions and adopted beliefs up to date; True if there is something new to say."""
        if stale:
            self._assumptions = self.agent.assumptions(public)
        offers = [offer for heard in turn.heard if heard.basis == turn.basis for offer in heard.assumptions]
        before, self._adopted = self._adopted, clarifications(self._assumptions, offers, turn.threshold)
        return stale or before != self._adopted

    def _argue(self, turn: Turn, public: dict[str, str], strange: Readings) -> Argument:
        agent = self.agent
        plain = agent.belief(public) if public else agent.prior.belief
        proposal = agent.belief(public, self._adopted) if self._adopted else plain
        baselines = [Baseline(frozenset(public), proposal)]
        for given in turn.wanted:
            baselines.append(Baseline(given, agent.belief({n: s for n, s in public.items() if n in given})))
        if public:
            baselines.append(agent.prior)
        likelihoods: tuple[Statement, ...] = ()
        claims = NONE
        # A reading that has become public is counted there, and no longer here.
        unshared = self._private
        if unshared and not turn.evidence.keys().isdisjoint(unshared):
            unshared = {name: value for name, value in unshared.items() if name not in turn.evidence}
        if unshared and (private := agent.interpret(unshared)[0]):
            ceded = {n: s for n, s in private.items() if alias(n) in turn.ceded} if turn.ceded else {}
            if turn.contested:
                claims = turn.contested.intersection(map(alias, private)) - turn.ceded
            informed = agent.belief(public | private)
            likelihoods = (ratio(informed, agent.belief(public | ceded) if ceded else plain),)
            proposal = (update(proposal, ratio(informed, plain)) if self._adopted else None) or informed
        return Argument(
            agent.name,
            turn.basis,
            self._shared,
            likelihoods,
            self._assumptions,
            (proposal,),
            tuple(baselines),
            claims,
            strange,
            self._disputes,
        )
