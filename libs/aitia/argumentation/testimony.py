"""What the agents said about the cause in a case, as the manager keeps it. It names no reading."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from msgspec import Struct

from aitia.argumentation.evidence import canonical
from aitia.arrays import Bools, Floats, Ints

# No agent's word counts for more than these odds, or a small trust could not undo a confident mistake.
FLOOR = 1e-9
TINY = 1e-300

Row = tuple[float, ...]  # a number for each cause


class Voice(Struct, frozen=True, omit_defaults=True):
    """One agent's part. A row is empty where it gave none."""

    agent: str
    # Its belief from the shared readings, and the likelihoods by which other agents completed that.
    opinion: Row = ()
    gains: Mapping[str, Row] = {}
    # What its private readings add.
    likelihood: Row = ()
    # Whether any reading lies behind what it said.
    informed: bool = True


class Testimony(Struct, frozen=True):
    variable: str
    causes: tuple[str, ...]
    voices: tuple[Voice, ...]
    shared: int = 0  # how many shared readings the opinions rest on


@lru_cache(maxsize=1024)
def places(names: tuple[str, ...], among: tuple[str, ...]) -> Ints:
    """The position of each cause among others, however it is spelt, or -1."""
    folded = {canonical(name): at for at, name in enumerate(among)}
    exact = {name: at for at, name in enumerate(among)}
    return np.array([exact.get(name, folded.get(canonical(name), -1)) for name in names], np.int64)


def all_causes(lists: Iterable[tuple[str, ...]]) -> tuple[str, ...]:
    union: tuple[str, ...] = ()
    for causes in dict.fromkeys(lists):
        union += tuple([name for name, at in zip(causes, places(causes, union), strict=True) if at < 0])
    return union


@dataclass(frozen=True, eq=False)
class Docket:
    """Testimonies on one variable as arrays of logs, by case, agent and cause. Silence is 0."""

    agents: tuple[str, ...]
    causes: tuple[str, ...]
    listed: Bools  # case by cause: whether any agent of the case models it
    opined: Bools  # case by agent
    informed: Bools  # case by agent
    opinions: Floats
    likelihoods: Floats
    gains: Floats  # a row for each completion
    gain_places: Ints  # the case, the completed agent and the completing one of each row
    shared: Ints  # for each case

    @classmethod
    def _blank(cls, agents: Iterable[str], causes: Iterable[tuple[str, ...]], shared: Ints) -> "Docket":
        """Silence in every case, to be filled in place."""
        names, states = tuple(sorted(set(agents))), all_causes(causes)
        shape = len(shared), len(names), len(states)
        listed, (opined, informed) = np.zeros(shape[::2], bool), np.zeros((2, *shape[:2]), bool)
        gains = np.zeros((0, len(states))), np.zeros((0, 3), np.int64)
        return cls(names, states, listed, opined, informed, np.zeros(shape), np.zeros(shape), *gains, shared)

    @classmethod
    def of(cls, testimonies: Sequence[Testimony]) -> "Docket":
        new = cls._blank(
            (voice.agent for said in testimonies for voice in said.voices),
            (said.causes for said in testimonies),
            np.array([said.shared for said in testimonies]),
        )
        seats = {agent: seat for seat, agent in enumerate(new.agents)}
        rows, gains, gain_places = np.ones((2, *new.opinions.shape)), [], []
        for case, said in enumerate(testimonies):
            at = slice(None) if said.causes == new.causes else places(said.causes, new.causes)
            new.listed[case, at] = True
            for voice in said.voices:
                seat = seats[voice.agent]
                new.informed[case, seat] = voice.informed
                if voice.opinion:
                    new.opined[case, seat] = True
                    rows[0, case, seat, at] = voice.opinion
                if voice.likelihood:
                    rows[1, case, seat, at] = voice.likelihood
                for helper, gain in voice.gains.items():
                    gains.append(np.ones(len(new.causes)))
                    gains[-1][at] = gain
                    gain_places.append((case, seat, seats[helper]))
        new.opinions[:], new.likelihoods[:] = np.log(np.maximum(rows, TINY))
        if not gains:
            return new
        return replace(new, gains=np.log(np.maximum(gains, TINY)), gain_places=np.array(gain_places))

    @classmethod
    def joined(cls, dockets: Sequence["Docket"]) -> "Docket":
        new = cls._blank(
            (agent for docket in dockets for agent in docket.agents),
            (docket.causes for docket in dockets),
            np.concatenate([docket.shared for docket in dockets]),
        )
        gains, gain_places, first = [], [], 0
        for old in dockets:
            cases, at = first + np.arange(len(old)), places(old.causes, new.causes)
            seats = np.array([new.agents.index(agent) for agent in old.agents])
            voices, cells = np.ix_(cases, seats), np.ix_(cases, seats, at)
            new.listed[np.ix_(cases, at)] = old.listed
            new.opined[voices], new.informed[voices] = old.opined, old.informed
            new.opinions[cells], new.likelihoods[cells] = old.opinions, old.likelihoods
            gains.append(np.zeros((len(old.gains), len(new.causes))))
            gains[-1][:, at] = old.gains
            gain_places.append(
                np.column_stack([first + old.gain_places[:, 0], seats[old.gain_places[:, 1:]]])
            )
            first += len(old)
        return replace(new, gains=np.vstack(gains), gain_places=np.vstack(gain_places))

    def __len__(self) -> int:
        return len(self.listed)

    def take(self, cases: Ints) -> "Docket":
        """The cases at these distinct positions."""
        renumbered = np.full(len(self), -1)
        renumbered[cases] = np.arange(len(cases))
        gain_places = np.column_stack([renumbered[self.gain_places[:, 0]], self.gain_places[:, 1:]])
        kept = gain_places[:, 0] >= 0
        return Docket(
            self.agents,
            self.causes,
            self.listed[cases],
            self.opined[cases],
            self.informed[cases],
            self.opinions[cases],
            self.likelihoods[cases],
            self.gains[kept],
            gain_places[kept],
            self.shared[cases],
        )

    def proposals(self) -> Floats:
        """Each agent's own distribution over the cause."""
        return softmax(self.opinions + self.likelihoods, self.listed[:, None])


def softmax(logs: Floats, listed: Bools) -> Floats:
    weights: Floats = np.where(listed, logs, -np.inf)
    weights -= weights.max(axis=-1, keepdims=True)
    np.exp(weights, out=weights)
    weights /= weights.sum(axis=-1, keepdims=True)
    return weights
