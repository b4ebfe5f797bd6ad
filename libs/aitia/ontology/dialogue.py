"""The debugging dialogue as a state machine. It does no reasoning, and its state is all there is to store.

An answer moves it to `thinking`. The driver stores that, then lets `Debugger.advance` find what comes next,
so no failure of the reasoner can lose an answer.
"""

from collections.abc import Callable, Mapping
from fractions import Fraction
from typing import Annotated, Any, Literal

import msgspec
from msgspec.structs import asdict, replace

from aitia import documents
from aitia.errors import InputError
from aitia.ontology.selection import Strategy, adapt
from aitia.ontology.semantics import counterexamples
from aitia.ontology.terms import Term

Phase = Literal["thinking", "asking", "concluded", "clash", "unknown", "accepted"]
# Why no question is left: one diagnosis remains, one stands out, the budget is spent, or all were skipped.
Verdict = Literal["exact", "probable", "budget", "skipped"]
Reply = Literal["yes", "no", "unknown"]
Share = Annotated[float, msgspec.Meta(ge=0, le=0.5)]

_SURPRISING = 1 / 3  # an answer that had less chance than this


class Settings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    strategy: Strategy = "rio"
    questions: Literal["axioms", "entailments"] = "axioms"
    leading: Annotated[int, msgspec.Meta(ge=2, le=30)] = 9
    max_axioms: Annotated[int, msgspec.Meta(ge=1, le=30)] = 1  # in a question about axioms
    # RIO's authors start at 0.4 and allow 0.5. With trust learnt, so much caution only costs questions.
    cautiousness: Share = 0.0
    min_cautiousness: Share = 0.0
    max_cautiousness: Share = 0.15
    learn_trust: bool = True  # whether answers about a file's axioms change the priors of its other axioms
    threshold: Annotated[float, msgspec.Meta(gt=0, lt=1)] | None = None  # for stopping early
    max_questions: Annotated[int, msgspec.Meta(ge=0)] | None = None

    def changed(self, changes: Mapping[str, object]) -> "Settings":
        """With a user's choices, checked."""
        lowered = {key: value.lower() if isinstance(value, str) else value for key, value in changes.items()}
        new = documents.convert(asdict(self) | lowered, Settings)
        if not new.min_cautiousness <= new.cautiousness <= new.max_cautiousness:
            bounds = f"min_cautiousness {new.min_cautiousness} and max_cautiousness {new.max_cautiousness}"
            raise InputError(f"cautiousness {new.cautiousness} must lie between {bounds}")
        return new


class Question(msgspec.Struct, frozen=True):
    """Does all of this hold in the intended ontology?"""

    axioms: tuple[Term, ...]
    chance_of_yes: float
    among: tuple[tuple[int, ...], ...]  # the leading diagnoses, which the complete reasoner may not have seen
    split: tuple[int, int]  # masks of those that predict yes, and no
    splits: tuple[tuple[int, int], ...]  # the same for each axiom alone


class Turn(msgspec.Struct, frozen=True):
    """An answer or, with no question, test cases that the user added."""

    question: Question | None
    holds: tuple[Term, ...] = ()
    fails: tuple[tuple[Term, ...], ...] = ()  # each a conjunction
    unsure: tuple[Term, ...] = ()
    removed: int = 0  # how many leading diagnoses it contradicted


class Diagnosis(msgspec.Struct, frozen=True):
    """Confirmed by the complete reasoner."""

    axioms: tuple[int, ...]  # positions in the problem
    probability: float  # among the leading diagnoses


class Dialogue(msgspec.Struct, frozen=True):
    settings: Settings = Settings()
    turns: tuple[Turn, ...] = ()
    phase: Phase = "thinking"
    question: Question | None = None
    verdict: Verdict | None = None
    diagnoses: tuple[Diagnosis, ...] = ()  # those left when it concluded, or the one accepted
    trouble: str = ""  # the clash, or why the next step is unknown

    @property
    def asked(self) -> int:
        return sum(turn.question is not None for turn in self.turns)

    @property
    def finished(self) -> bool:
        """Whether the first of `diagnoses` is the repair."""
        return self.phase == "accepted" or self.verdict == "exact"

    def with_settings(self, settings: Settings) -> "Dialogue":
        """The same answers. What comes next is worked out again if it may differ, or is not known."""
        settled = self.finished or (settings == self.settings and self.phase != "unknown")
        return self if settled else Dialogue(settings, self.turns)

    @property
    def cautiousness(self) -> Fraction:
        settings = self.settings
        bounds = (settings.cautiousness, settings.min_cautiousness, settings.max_cautiousness)
        level, low, high = (Fraction(str(value)) for value in bounds)
        for turn in self.turns:
            if turn.question and (turn.holds or turn.fails):
                adapted = adapt(level, low, high, turn.removed, len(turn.question.among))
                chance = 1 - turn.question.chance_of_yes if turn.fails else turn.question.chance_of_yes
                # With trust learnt, an answer that the priors foresaw is no reason to doubt them.
                level = min(level, adapted) if settings.learn_trust and chance >= _SURPRISING else adapted
        return level


class Answer(msgspec.Struct, frozen=True):
    replies: tuple[Reply, ...]  # one for the whole question, or one for each of its axioms


class AddTests(msgspec.Struct, frozen=True):
    holds: tuple[Term, ...] = ()
    fails: tuple[tuple[Term, ...], ...] = ()


class Undo(msgspec.Struct, frozen=True):
    pass


class Retry(msgspec.Struct, frozen=True):
    pass


class Accept(msgspec.Struct, frozen=True):
    diagnosis: Diagnosis


class Ask(msgspec.Struct, frozen=True):
    question: Question


class Conclude(msgspec.Struct, frozen=True):
    verdict: Verdict
    diagnoses: tuple[Diagnosis, ...]


class Clash(msgspec.Struct, frozen=True):
    message: str


class GiveUp(msgspec.Struct, frozen=True):
    message: str


Event = Answer | AddTests | Undo | Retry | Accept | Ask | Conclude | Clash | GiveUp


def _thinking(dialogue: Dialogue, *more: Turn) -> Dialogue:
    return Dialogue(dialogue.settings, dialogue.turns + more)


def _answer(dialogue: Dialogue, event: Answer) -> Dialogue:
    question = dialogue.question
    assert question
    if len(event.replies) == 1:
        parts = [(question.axioms, question.split)]
    elif len(event.replies) == len(question.axioms):
        parts = [((axiom,), split) for axiom, split in zip(question.axioms, question.splits, strict=True)]
    else:
        raise InputError(f"give one answer, or one for each of the {len(question.axioms)} axioms")
    said: dict[Reply, list[tuple[Term, ...]]] = {"yes": [], "no": [], "unknown": []}
    contradicted = 0
    for reply, (axioms, (yes, no)) in zip(event.replies, parts, strict=True):
        said[reply].append(axioms)
        contradicted |= {"yes": no, "no": yes, "unknown": 0}[reply]
    holds, unsure = (sum(groups, ()) for groups in (said["yes"], said["unknown"]))
    return _thinking(dialogue, Turn(question, holds, tuple(said["no"]), unsure, contradicted.bit_count()))


def _add_tests(dialogue: Dialogue, event: AddTests) -> Dialogue:
    if not (event.holds or event.fails) or not all(event.fails):
        raise InputError("a test case needs at least one axiom")
    for axiom in (axiom for case in event.fails for axiom in case):
        if counterexamples(axiom) is None:
            raise InputError(f"a {axiom.kind} axiom cannot be tested for not following")
    return _thinking(dialogue, Turn(None, event.holds, event.fails))


def _undo(dialogue: Dialogue, event: Undo) -> Dialogue:
    if not dialogue.turns:
        raise InputError("there is nothing to undo")
    question = dialogue.turns[-1].question
    return Dialogue(dialogue.settings, dialogue.turns[:-1], "asking" if question else "thinking", question)


def _reopen(dialogue: Dialogue, event: Retry | Undo) -> Dialogue:
    return _thinking(dialogue)


def _accept(dialogue: Dialogue, event: Accept) -> Dialogue:
    return replace(_thinking(dialogue), phase="accepted", diagnoses=(event.diagnosis,))


TRANSITIONS: dict[tuple[Phase, type], Callable[[Dialogue, Any], Dialogue]] = {
    ("thinking", Ask): lambda d, e: replace(d, phase="asking", question=e.question),
    ("thinking", Conclude): lambda d, e: replace(
        d, phase="concluded", verdict=e.verdict, diagnoses=e.diagnoses
    ),
    ("thinking", Clash): lambda d, e: replace(d, phase="clash", trouble=e.message),
    ("thinking", GiveUp): lambda d, e: replace(d, phase="unknown", trouble=e.message),
    ("thinking", AddTests): _add_tests,
    ("thinking", Undo): _undo,
    ("asking", Answer): _answer,
    ("asking", AddTests): _add_tests,
    ("asking", Undo): _undo,
    ("asking", Accept): _accept,
    ("concluded", AddTests): _add_tests,
    ("concluded", Undo): _undo,
    ("concluded", Accept): _accept,
    ("clash", Undo): _undo,
    ("unknown", Retry): _reopen,
    ("unknown", AddTests): _add_tests,
    ("unknown", Undo): _undo,
    ("accepted", Undo): _reopen,  # it takes back the acceptance, and no answer
}


class OutOfTurn(InputError):
    """An event that the dialogue's phase does not allow."""


def apply(dialogue: Dialogue, event: Event) -> Dialogue:
    step = TRANSITIONS.get((dialogue.phase, type(event)))
    if step is None:
        allowed = ", ".join(kind.__name__ for phase, kind in TRANSITIONS if phase == dialogue.phase)
        raise OutOfTurn(
            f"{type(event).__name__} is not possible in the phase {dialogue.phase!r}; {allowed} is"
        )
    return step(dialogue, event)
