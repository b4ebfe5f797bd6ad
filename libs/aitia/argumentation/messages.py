"""All that passes between the manager and an agent."""

from enum import StrEnum
from typing import Protocol

from msgspec import Struct

from aitia.argumentation.evidence import Dispute, Readings
from aitia.argumentation.statements import Statement

Names = frozenset[str]
NONE: Names = frozenset()


class Member(Struct, frozen=True):
    """What the manager knows of an agent before a case."""

    name: str
    observes: Names = NONE  # aliases
    probes: bool = False


class Baseline(Struct, frozen=True):
    """A belief about the cause from the shared readings named in `given`, and from nothing private."""

    given: Names
    belief: Statement


class Argument(Struct, frozen=True):
    """An agent's whole position. It replaces the agent's earlier ones, so a repeat changes nothing."""

    author: str
    # The edition of the shared evidence that it rests on: a count, as a hash can be searched for readings.
    basis: int = 0
    # The author's own readings, where its policy shares them.
    evidence: Readings = {}
    # What its private readings add. Each reading enters one likelihood in the whole coalition.
    likelihoods: tuple[Statement, ...] = ()
    # Its beliefs about variables that nobody has reported, never derived from adopted ones.
    assumptions: tuple[Statement, ...] = ()
    # Its own answer, for the manager alone.
    proposals: tuple[Statement, ...] = ()
    # What the manager multiplies the likelihoods into, the best-informed first. An agent whose proposals
    # already take in the others' likelihoods gives none.
    baselines: tuple[Baseline, ...] = ()
    # Aliases of the contested variables that its likelihoods count.
    claims: Names = NONE
    # Shared readings whose state its model has never seen.
    unknown: Readings = {}
    # Disagreements among its own sources, on variables that it shares.
    disputes: tuple[Dispute, ...] = ()


class Turn(Struct, frozen=True):
    """The manager's call to one agent, which is an invitation in round 1.

    It is complete, so an agent that has restarted can answer it.
    """

    case: str
    round: int
    threshold: float
    adopt: bool = False
    # The cause variable in question, or empty for any.
    subject: str = ""
    # The undisputed shared readings, and their edition.
    evidence: Readings = {}
    basis: int = 0
    # The likelihoods and assumptions of the others, never the receiver's own.
    heard: tuple[Argument, ...] = ()
    # Sets of shared variables for which the manager needs a further baseline.
    wanted: tuple[Names, ...] = ()
    # Aliases of variables that another member observes too, and of those that another member counts.
    contested: Names = NONE
    ceded: Names = NONE
    # Whether another member's proposal is contrary to the receiver's. Set for agents that probe.
    opposed: bool = False

    @property
    def grounds(self) -> object:
        """All that an argument rests on, unless its author probes or takes in what the others say."""
        return self.basis, self.ceded, self.wanted


class Act(StrEnum):
    ARGUE = "argue"
    PASS = "pass"
    DECLINE = "decline"
    ABSENT = "absent"


class Absence(StrEnum):
    """Why an agent is missing. A fixed list, because the text of an error could name a private reading."""

    TIMEOUT = "timeout"
    UNREACHABLE = "unreachable"
    FAILED = "failed"
    IMPOSSIBLE_EVIDENCE = "impossible_evidence"


class Reply(Struct, frozen=True):
    agent: str
    round: int
    act: Act
    argument: Argument | None = None
    absence: Absence | None = None
    # A pass in advance, for each later turn that has the same grounds and is not opposed. It saves the call.
    rests: bool = False


class Advocate(Protocol):
    """One agent's side of one dialogue, whatever its model was made from."""

    def answer(self, turn: Turn) -> Reply: ...
