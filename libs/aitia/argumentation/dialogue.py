"""The manager's side of a case: coalition, rounds and conclusion.

A driver sends out `turns()` and hands each reply to `receive`, until none is left. It alone has a clock:
it reports a silent agent with an ABSENT reply, and the end of its time with `cut`.
"""

from collections import Counter
from collections.abc import Iterable, Mapping
from enum import Enum, auto
from functools import lru_cache

from aitia.argumentation import fusion
from aitia.argumentation.diagnosis import Diagnosis
from aitia.argumentation.evidence import Dispute, Observation, Readings, reconcile
from aitia.argumentation.messages import NONE, Absence, Act, Argument, Member, Names, Reply, Turn
from aitia.argumentation.relations import contrary
from aitia.argumentation.settings import DEFAULT, Settings
from aitia.argumentation.spelling import unified
from aitia.errors import InputError

# The source of the readings that came with the case. No agent's name has a space.
CALLER = "the caller"


class Phase(Enum):
    FORMING = auto()
    ARGUING = auto()
    CLOSED = auto()


class Event(Enum):
    NEWS = auto()  # a round ended in which someone argued
    QUIET = auto()  # a round ended in which nobody did
    CUT = auto()  # the round cap or the deadline
    LATE = auto()  # an argument came from an agent that was no longer awaited


TRANSITIONS = {
    (Phase.FORMING, Event.NEWS): Phase.ARGUING,
    (Phase.FORMING, Event.QUIET): Phase.CLOSED,
    (Phase.FORMING, Event.CUT): Phase.CLOSED,
    (Phase.FORMING, Event.LATE): Phase.FORMING,
    (Phase.ARGUING, Event.NEWS): Phase.ARGUING,
    (Phase.ARGUING, Event.QUIET): Phase.CLOSED,
    (Phase.ARGUING, Event.CUT): Phase.CLOSED,
    (Phase.ARGUING, Event.LATE): Phase.ARGUING,
    (Phase.CLOSED, Event.CUT): Phase.CLOSED,
    (Phase.CLOSED, Event.LATE): Phase.ARGUING,  # as a new revision
}


def advance(phase: Phase, event: Event) -> Phase:
    try:
        return TRANSITIONS[phase, event]
    except KeyError:
        raise RuntimeError(f"a dialogue that is {phase.name} cannot take the event {event.name}") from None


@lru_cache(maxsize=64)
def _roster(members: tuple[Member, ...]) -> tuple[Mapping[str, Member], Mapping[str, Names]]:
    """The members in order of name, and the variables of each that another one observes too."""
    observers = Counter(variable for member in members for variable in member.observes)
    common = {variable for variable, count in observers.items() if count > 1}
    by_name = {member.name: member for member in sorted(members, key=lambda member: member.name)}
    return by_name, {m.name: m.observes & common for m in members if not common.isdisjoint(m.observes)}


class Dialogue:
    """Nothing is derived from a reply before its round ends, so the order of arrival cannot matter."""

    def __init__(
        self,
        case: str,
        invited: Iterable[Member],
        settings: Settings = DEFAULT,
        evidence: Readings | None = None,
        subject: str = "",
    ):
        self.case = case
        self.settings = settings
        self.subject = subject
        self.phase = Phase.FORMING
        self.revision = 1
        self.round = 0
        self._invited, self._contested = _roster(tuple(invited))
        self._editions = [evidence or {}]
        self._tabled: list[tuple[str, Readings]] = []
        self._disputes: tuple[Dispute, ...] = ()
        self._replies: dict[tuple[str, int, bool], Reply] = {}
        self._newest: dict[str, tuple[int, Argument]] = {}
        self._arguments: list[Argument] = []
        self._missing: dict[str, Absence] = {}
        self._declined: set[str] = set()
        self._last_round = settings.max_rounds
        self._cut = False
        self._awaited: dict[str, Turn] = {}
        self._resting: dict[str, object] = {}  # the grounds on which each agent has passed in advance
        self._news = False  # whether the next round has anything to answer
        self._open_round()

    def turns(self) -> Mapping[str, Turn]:
        """The calls of this round that are still unanswered, by agent."""
        return dict(self._awaited)

    def receive(self, reply: Reply) -> None:
        """Take a reply, in any order and any number of times."""
        agent, argument = reply.agent, reply.argument
        if agent not in self._invited or not 0 < reply.round <= self.round:
            raise InputError(f"{agent!r} was not called in round {reply.round} of case {self.case!r}")
        if argument and (argument.author != agent or not 0 <= argument.basis < len(self._editions)):
            raise InputError(f"the argument from {agent!r} has another author, or rests on unknown evidence")
        key = agent, reply.round, reply.act is Act.ABSENT
        awaited = reply.round == self.round and agent in self._awaited
        if key in self._replies or not (awaited or argument):
            return
        self._replies[key] = reply
        if argument:
            if agent in self._newest and self._newest[agent][0] > reply.round:
                return
            self._newest[agent] = reply.round, argument
            self._news = True
        if not awaited:
            self._readmit(agent)
            return
        if reply.act is Act.DECLINE:
            self._declined.add(agent)
        elif reply.act is Act.ABSENT:
            self._missing[agent] = reply.absence or Absence.FAILED
            # The others must now leave to it the contested readings that it has counted.
            self._news |= agent in self._contested and agent in self._newest
        turn = self._awaited.pop(agent)
        if argument:
            self._resting[agent] = reply.rests and turn.grounds
        if not self._awaited:
            self._close_round()

    def cut(self) -> None:
        """Conclude now with what has been said."""
        if self.phase is not Phase.CLOSED:
            self._missing |= {agent: Absence.TIMEOUT for agent in self._awaited if agent not in self._newest}
            self._awaited.clear()
            self._settle()
            self._cut = True
        self.phase = advance(self.phase, Event.CUT)

    def diagnosis(self) -> Diagnosis:
        """The conclusion from the rounds that have ended."""
        disputes = self._disputes + tuple([d for argument in self._arguments for d in argument.disputes])
        return Diagnosis(
            self.case,
            self.revision,
            fusion.conclude(self._arguments, self._editions[-1], self.settings),
            self._arguments,
            dict(sorted(self._missing.items())),
            disputes,
            self.round,
            self._cut,
            list(self._replies.values()),
            self._editions[:],
            self.settings,
        )

    def _readmit(self, agent: str) -> None:
        self._missing.pop(agent, None)
        self._declined.discard(agent)
        self._resting.pop(agent, None)
        closed = self.phase is Phase.CLOSED
        self.phase = advance(self.phase, Event.LATE)
        if closed:
            self.revision += 1
            self._last_round = self.round + self.settings.max_rounds
            self._cut = False
            self._close_round()

    def _close_round(self) -> None:
        changed = self._news and self._settle()
        self._cut = self._news and self.round >= self._last_round
        self.phase = advance(
            self.phase, Event.CUT if self._cut else Event.NEWS if self._news else Event.QUIET
        )
        if self.phase is not Phase.CLOSED:
            # Baselines on an earlier edition are about to be replaced, so they need no completing.
            self._open_round(complete=self.settings.pools and not changed)

    def _settle(self) -> bool:
        """Take in the newest arguments; True if they make a new edition of the shared evidence."""
        self._arguments = unified([self._newest[name][1] for name in self._invited if name in self._newest])
        tabled = [(a.author, a.evidence) for a in self._arguments if a.evidence]
        if tabled == self._tabled:
            return False
        self._tabled = tabled
        sources = [(CALLER, self._editions[0]), *tabled]
        merged: dict[str, str] = {}
        for _, readings in sources:
            merged.update(readings)
        self._disputes = ()
        if len(merged) < sum([len(readings) for _, readings in sources]):
            merged, self._disputes = reconcile(
                Observation(name, value, source)
                for source, readings in sources
                for name, value in readings.items()
            )
        if merged == self._editions[-1]:
            return False
        self._editions.append(merged)
        return True

    def _open_round(self, complete: bool = False) -> None:
        self.round += 1
        self._news = False
        settings, evidence, basis = self.settings, self._editions[-1], len(self._editions) - 1
        wanted = fusion.wanted(self._arguments, evidence) if complete and evidence else {}
        ceded = self._ceded() if self._contested else {}
        said = [
            Argument(a.author, a.basis, likelihoods=a.likelihoods, assumptions=a.assumptions)
            for a in self._arguments
            if a.likelihoods or a.assumptions
        ]
        self._awaited = {
            name: Turn(
                self.case,
                self.round,
                settings.threshold,
                settings.adopt,
                self.subject,
                evidence,
                basis,
                tuple([argument for argument in said if argument.author != name]) if said else (),
                wanted.get(name, ()),
                self._contested.get(name, NONE),
                ceded.get(name, NONE),
                member.probes and self._opposed(name, basis),
            )
            for name, member in self._invited.items()
            if name not in self._missing and name not in self._declined
        }
        for name, turn in list(self._awaited.items()) if self._resting else ():
            if self._resting.get(name) == turn.grounds and not turn.opposed:
                self._replies[name, self.round, False] = Reply(name, self.round, Act.PASS)
                del self._awaited[name]
        if not self._awaited:
            self._close_round()

    def _ceded(self) -> dict[str, Names]:
        """A contested reading goes to a missing claimant, who cannot revise, or else to the first by name."""
        taken, ceded = NONE, {}
        for argument in sorted(self._arguments, key=lambda a: a.author not in self._missing):
            ceded[argument.author] = taken & self._contested.get(argument.author, NONE)
            taken |= argument.claims
        return ceded

    def _opposed(self, name: str, basis: int) -> bool:
        current = {a.author: a for a in self._arguments if a.basis == basis}
        own = current.pop(name, None)
        return own is not None and any(contrary(a, own, self.settings) for a in current.values())
