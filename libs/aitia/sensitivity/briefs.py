"""One domain's explanation of a diagnosis, in the one form that incidents and cases share."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, ClassVar

import msgspec
from msgspec.structs import replace

from aitia.prose import listing
from aitia.sensitivity import wording
from aitia.sensitivity.curves import Curve, Spread
from aitia.sensitivity.summary import plain
from aitia.sensitivity.variation import Bar
from aitia.sensitivity.wording import figure, percent

KEPT = 8  # findings on each side, and bars of the tornado
_SAID = 3
_OVERWHELMING = 20  # bits, past which odds are too large to mean much


class Weight(msgspec.Struct, frozen=True):
    """The bits by which a finding favours the cause, given the other findings and on its own."""

    finding: str
    bits: float
    alone_bits: float

    @property
    def told(self) -> wording.Telling:
        return wording.telling(self.bits, self.alone_bits)


class Advice(msgspec.Struct, frozen=True):
    """A test to make. `name` and one of `outcomes` are what to enter afterwards.

    One that merely `confirms` is a cheap check of a cause that no test is likely to change.
    """

    name: str
    action: str
    outcomes: tuple[str, ...]
    cost: float | None
    bits: float
    confirms: bool = False


class Firmness(msgspec.Struct, frozen=True):
    """With any one number off by a factor of 2 in odds: whether the leader stays, and its probability."""

    robust: bool
    lowest: float
    highest: float
    overturned_by: str = ""


class Brief(msgspec.Struct, frozen=True, kw_only=True):
    """`weight_bits` is the total of this domain's own evidence, and `elsewhere` that of each other's."""

    NUMBERS: ClassVar = ("number", "instances", "value", "if lower", "if higher")

    id: str
    revision: int = 0
    domain: str = ""
    weight_bits: float = 0.0
    surprising: bool = False
    surprise_bits: float = 0.0
    withheld: bool = False  # then all that follows is left out
    cause: str = ""
    probability: float = 0.0
    method: str = "exact"
    supporting: Sequence[Weight] = ()
    opposing: Sequence[Weight] = ()
    elsewhere: Mapping[str, float] = {}
    runner_up: str = ""
    runner_up_probability: float = 0.0
    separating: Sequence[Weight] = ()
    firmness: Firmness | None = None
    tornado: Sequence[Bar] = ()
    curves: Sequence[Curve] = ()
    next_test: Advice | None = None
    results: Sequence[str] = ()  # of the tests that were made
    oddity: str = ""  # what is surprising

    def total(self) -> "Brief":
        """All that may leave a domain that does not share its evidence."""
        return Brief(
            id=self.id,
            revision=self.revision,
            domain=self.domain,
            weight_bits=self.weight_bits,
            surprising=self.surprising,
            surprise_bits=self.surprise_bits,
            withheld=True,
            method=self.method,
        )

    def beside(self, others: Iterable["Brief"]) -> "Brief":
        """With the total weight of other domains' shares of the same incident."""
        elsewhere = dict(self.elsewhere)
        for other in others:
            if other.domain != self.domain:
                elsewhere[other.domain] = elsewhere.get(other.domain, 0) + other.weight_bits
        return replace(self, elsewhere=elsewhere)

    def as_json(self) -> dict[str, Any]:
        data: dict[str, Any] = plain(self)
        return data | {"sentences": self.sentences}

    @property
    def sentences(self) -> list[str]:
        if self.withheld:
            return [f"The evidence of {self.domain} is {_leaning(self.weight_bits)}; it shares no more."]
        opening = f"The diagnosis is {self.cause}, at {percent(self.probability)}."
        return [opening, *(f"{title}: {text}." for title, text in self.points())]

    def numbers(self) -> Iterator[list[str]]:
        """The tornado as rows under `NUMBERS`, with the probability of the cause at each end."""
        for bar in self.tornado:
            ends = percent(bar.posterior_low), percent(bar.posterior_high)
            yield [bar.name, str(bar.instances), figure(bar.value), *ends]

    def points(self) -> Iterator[tuple[str, str]]:
        """Each thing that there is to say, under a short title."""
        for title, weights in ("For", self.supporting), ("Against", self.opposing):
            if weights:
                yield title, listing(map(_weighed, weights[:_SAID]))
        if self.elsewhere:
            yield (
                "Elsewhere",
                "; ".join(
                    f"all that {d} saw is {_leaning(bits)}" for d, bits in sorted(self.elsewhere.items())
                ),
            )
        if self.results:
            yield "Tested", "; ".join(self.results)
        if self.runner_up:
            apart = "no single finding here sets the two apart"
            if self.separating:
                apart = f"what most sets the two apart is {self.separating[0].finding}"
            yield "Runner-up", f"{self.runner_up}, at {percent(self.runner_up_probability)}; {apart}"
        if firm := self.firmness:
            yield (
                "Ranking",
                (
                    f"robust; it stands with any one number off by {Spread()}"
                    if firm.robust
                    else f"fragile; it changes if the number '{firm.overturned_by}' is off by {Spread()}"
                ),
            )
        if test := self.next_test:
            worth = "only to confirm" if test.confirms else f"worth {test.bits:.2g} bits"
            cost = "" if test.cost is None else f"cost {test.cost:g}, "
            yield "Test next", f"{test.action} ({cost}{worth})"
        if self.surprising:
            yield "Surprise", f"{self.oddity}; suspect a bad sensor, stale inventory or a gap in the model"


def strongest(weights: Iterable[Weight], side: int) -> list[Weight]:
    return wording.strongest(weights, lambda weight: (weight.bits, weight.alone_bits), side)[:KEPT]


def _odds(bits: float) -> str:
    return "over a million to 1" if abs(bits) > _OVERWHELMING else f"{figure(2 ** abs(bits))} to 1"


def _leaning(bits: float) -> str:
    if abs(bits) < wording.SLIGHT:
        return "neither for nor against"
    return f"{_odds(bits)} {'in favour' if bits > 0 else 'against'}"


def _weighed(weight: Weight) -> str:
    return f"{weight.finding} ({_odds(weight.told.bits)})"
