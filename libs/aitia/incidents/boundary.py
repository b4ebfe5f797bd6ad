"""A domain's side of a dialogue about its boundary.

The variables are the composed network's boundary nodes, and a configuration is the set of those that hold.
Agents table the configurations that their own alarms suggest, and each weighs every tabled one: by its own
alarms and silences, its own faults, and the boundary nodes that it owns. So each prior and each observation
counts once, and the product of the weights is what one central agent would compute for those configurations.
"""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import NamedTuple, Protocol

import numpy as np

from aitia.argumentation import Act, Argument, Reply, Statement, Turn
from aitia.argumentation.statements import similar
from aitia.fragments import kernels as k
from aitia.fragments import network as net
from aitia.fragments.search import Solution
from aitia.fragments.world import WINDOW
from aitia.incidents.cases import STORM, Case
from aitia.incidents.findings import Verdict
from aitia.incidents.learning import Learner
from aitia.incidents.reasoner import Reasoner

Config = frozenset[str]

YES, NO = "yes", "no"
NOTHING: Config = frozenset()

_TOPIC = "boundary"
_TOUCHED = 3e-4  # a suspect this likely is worth asking about, since the neighbour may hold the rest
_FIRM = 30.0  # nats by which a configuration binds the nodes that we own
_LARGE = 40  # alarms, past which only those near the boundary are weighed again
_TABLED = 5  # configurations that an agent adds in a turn
_LAST_TABLING = 3  # the round after which agents only weigh
_MARGIN = 7.0
_LEAST = 1e-300
# What a neighbour's favourite is taken to be worth, in nats, while looking for causes that fit it.
_STATE_PULL, _CAUSE_PULL = 4.0, 10.0


class Subject(NamedTuple):
    """When the alarms in question began, and when their case will be complete."""

    start: float
    last: float
    settles: float

    def __str__(self) -> str:
        return f"{_TOPIC} {self.start!r} {self.last!r} {self.settles!r}"

    @classmethod
    def parse(cls, text: str) -> "Subject | None":
        topic, *numbers = text.split(" ")
        try:
            times = [float(number) for number in numbers]
        except ValueError:
            return None
        return cls(*times) if topic == _TOPIC and len(times) == 3 and math.isfinite(sum(times)) else None


class Boundary:
    """The boundary nodes of one domain's network."""

    def __init__(self, reasoner: Reasoner):
        self.reasoner, network = reasoner, reasoner.network
        self.is_ours = network.is_ours
        self.nodes = {network.name(node): node for node in network.owners}
        sharing = network.nodes[:, net.SHARING]
        self._owned, self._foreign = (
            np.flatnonzero(sharing == net.OWNED),
            np.flatnonzero(sharing == net.FOREIGN),
        )
        self._bordering = {fault for node in network.owners for fault in reasoner.world.ever_suspects(node)}

    def is_touched(self, solution: Solution) -> bool:
        return any(p > _TOUCHED and fault in self._bordering for fault, p in solution.marginals.items())

    def known(self, variables: Iterable[str]) -> list[int]:
        return sorted(self.nodes[name] for name in variables if name in self.nodes)

    def ties(self, variables: Iterable[str]) -> list[int]:
        suspects = map(self.reasoner.world.ever_suspects, self.known(variables))
        return sorted({fault for found in suspects for fault, clearly in found.items() if clearly})

    @contextmanager
    def focus(self, goals: list[int], variables: Iterable[str]) -> Iterator[tuple[list[int], Solution]]:
        """Inside a scene: let a large case's faults that are far from some variables stand as solved alone.

        Gives the alarms that are still in question, and the part of the solution that stands.
        """
        if len(goals) <= _LARGE:
            yield goals, Solution()
            return
        world, (alone, near) = self.reasoner.world, self.reasoner.recall(goals)
        suspects = {*self.ties(variables), *self._bordering.intersection(alone.chosen)}
        near |= {goal for fault in suspects for goal in alone.covers.get(fault, ())}
        far = [f for f in alone.chosen if f not in suspects and near.isdisjoint(alone.covers[f])]
        near.update(goal for fault in set(alone.chosen).difference(far) for goal in alone.covers[fault])
        marginals = {f: p for f, p in alone.marginals.items() if near.isdisjoint(alone.covers[f]) or f in far}
        with world.wishing(world.plan(far)[1]):
            yield sorted(near), Solution(far, marginals)

    def suggestions(self, goals: Sequence[int], pulls: Mapping[int, float]) -> list[Config]:
        """Inside a scene: the configurations of the best explanations, assuming neighbours' faults."""
        world, network = self.reasoner.world, self.reasoner.network
        with world.favouring(pulls):
            rivals = self.reasoner.solve([*goals, *pulls]).rivals
            configs: dict[Config, None] = {}
            for gain, faults in rivals[: 3 * _TABLED]:
                if gain < rivals[0][0] - _MARGIN or len(configs) == _TABLED:
                    break
                with world.wishing(world.plan(faults)[1]) as (_, touched):
                    lit = [node for node in touched if node in network.owners and world.holds[node]]
                configs[frozenset(network.name(node) for node in lit if not world.holds[node])] = None
        return list(configs)

    @contextmanager
    def bound(self, nodes: Sequence[int]) -> Iterator[tuple[list[int], list[int]]]:
        """Inside a scene: bind the boundary to these nodes and what stands. Gives theirs, then ours."""
        world = self.reasoner.world
        standing = self._foreign[world.marks[self._foreign, k.NOW] > 0].tolist()
        fresh = [node for node in nodes if not world.holds[node]]
        ours = [node for node in fresh if self.is_ours(node)]
        before = world.reals[self._owned, k.BONUS]
        with world.wishing(dict.fromkeys(standing, k.PINNED)):
            world.reals[self._owned, k.BONUS] -= _FIRM
            world.reals[ours, k.BONUS] += 2 * _FIRM
            world.numbers[k.FRAME, k.CLAMPED] = 1
            try:
                yield [node for node in fresh if not self.is_ours(node)], ours
            finally:
                world.numbers[k.FRAME, k.CLAMPED] = 0
                world.reals[self._owned, k.BONUS] = before

    def weigh(self, goals: Sequence[int], nodes: Sequence[int]) -> Solution:
        """Inside a scene: this domain's weight for a configuration, and its explanation under it."""
        world = self.reasoner.world
        with self.bound(nodes) as (theirs, ours):
            gain, wishes = world.plan(theirs)
            with world.wishing(wishes):
                solution = self.reasoner.solve([*goals, *ours])
        solution.log_weight += gain - _FIRM * len(ours) + _CAUSE_PULL * sum(map(self._vouches, nodes))
        solution.chosen = theirs + solution.chosen
        solution.marginals |= dict.fromkeys(theirs, 1.0)
        return solution

    def _vouches(self, node: int) -> bool:
        """Whether a case of ours that has just settled blames this cause in another domain.

        Its alarms are no longer weighed, and without them the owner would take the fault back.
        """
        world = self.reasoner.world
        if self.is_ours(node) or world.kinds[node] != net.FAULT:
            return False
        return self.reasoner.context.began(node) >= world.numbers.item(k.FRAME, k.START) - WINDOW


class Host(Protocol):
    """What an advocate needs of its correlator."""

    def scene(self, case: Case) -> AbstractContextManager[list[int]]: ...

    def gather(self, case: Case | None, variables: Sequence[str], subject: Subject) -> Case: ...


class BoundaryAdvocate:
    """All that it says is about boundary variables. Its causes reach the manager later, as incidents."""

    def __init__(self, name: str, boundary: Boundary, host: Host, case: Case | None, news: int):
        """`news` is the host's count of news as the dialogue begins."""
        self.name, self.news = name, news
        self.subject: Subject | None = None
        self._boundary, self._host, self._case = boundary, host, case
        self._tabled: dict[Config, None] = {NOTHING: None}
        self._heard: dict[str, dict[Config, float]] = {}  # log weights, by author
        self._grounds: object = None  # what the solutions were found for
        self._solutions: dict[tuple[int, ...], Solution] = {}
        self._tried: set[frozenset[tuple[int, float]]] = set()
        self._said: Argument | None = None
        self._reply: Reply | None = None

    def answer(self, turn: Turn) -> Reply:
        if self._reply is None or self._reply.round != turn.round:
            self.subject = Subject.parse(turn.subject)
            argument = self._argue(turn, self.subject) if self.subject else None
            act = Act.ARGUE if argument else Act.PASS if self.subject else Act.DECLINE
            self._reply = Reply(self.name, turn.round, act, argument)
        return self._reply

    def case(self) -> Case | None:
        return self._case.current() if self._case else None

    def blames_us(self) -> bool:
        """Whether the agreed configuration needs a fault of this domain."""
        posterior = self._posterior()
        chosen = self._solutions[self._project(max(posterior, key=posterior.__getitem__))].chosen
        return any(map(self._boundary.is_ours, chosen))

    def verdict(self, learner: Learner | None) -> tuple[Verdict, list[str], bool]:
        """The findings, the variables that hold, and whether a domain with a say in them was missing."""
        case, boundary, reasoner = self.case(), self._boundary, self._boundary.reasoner
        assert case is not None
        with self._host.scene(case) as goals:
            with boundary.focus(goals, self._mentioned()) as (near, far):
                self._weigh(near, far.chosen)
            posterior = self._posterior()
            best = max(posterior, key=posterior.__getitem__)
            parties = {party for config in self._tabled for party in self._parties(config)}
            if parties - {self.name, *self._heard}:
                solution = reasoner.solve_alone(goals)
                return reasoner.verdict(goals, solution.chosen, solution.marginals, None), [], True
            marginals: dict[int, float] = {}
            for config, share in posterior.items():
                for node, probability in self._solutions[self._project(config)].marginals.items():
                    marginals[node] = marginals.get(node, 0) + share * probability
            chosen = far.chosen + self._solutions[self._project(best)].chosen
            with boundary.bound(self._project(best)):
                verdict = reasoner.verdict(goals, chosen, marginals | far.marginals, learner)
        return verdict, sorted(best.intersection(boundary.nodes)), False

    def _mentioned(self) -> list[str]:
        return sorted({name for config in self._tabled for name in config if name in self._boundary.nodes})

    def _parties(self, config: Config) -> Iterator[str]:
        reasoner = self._boundary.reasoner
        for node in self._boundary.known(config):
            yield from reasoner.shared[reasoner.network.keys[node][1]]

    def _argue(self, turn: Turn, subject: Subject) -> Argument | None:
        favourites = self._listen(turn.heard)
        mentioned = self._mentioned()
        if not mentioned and (self._case is None or self._said):
            return None
        case = self._case = self._host.gather(self.case(), mentioned, subject)
        if case.settled:
            return None
        with self._host.scene(case) as goals:
            storm = len(goals) > STORM
            if turn.round <= _LAST_TABLING and not (storm and self._said):
                with self._boundary.focus(goals, mentioned) as (near, _):
                    self._table(near, favourites, frozenset(case.header.anchors), storm)
            with self._boundary.focus(goals, self._mentioned()) as (near, far):
                self._weigh(near, far.chosen)
        weights = {config: self._solutions[self._project(config)].log_weight for config in self._tabled}
        likelihood = _statement(weights, distribution=False)
        alone = _statement(self._belief(weights, {}), distribution=True)
        together = _statement(self._belief(weights, self._heard), distribution=True)
        if likelihood is None or alone is None or together is None:
            return None
        said = self._said
        if (
            said
            and said.likelihoods == (likelihood,)
            and similar(said.proposals[0], together, turn.threshold)
        ):
            return None
        # It opens with what it would assume unaided; later it assumes what it has been told.
        assumed = together if said else alone
        self._said = Argument(self.name, turn.basis, {}, (likelihood,), (assumed,), (together,))
        return self._said

    def _listen(self, heard: Iterable[Argument]) -> dict[str, Config]:
        """Take in the others' weights, and return the configuration that each believes most."""
        favourites = {}
        for argument in heard:
            if argument.likelihoods and argument.assumptions:
                weights, belief = (
                    configurations(argument.likelihoods[0]),
                    configurations(argument.assumptions[0]),
                )
                self._heard[argument.author] = {c: math.log(max(w, _LEAST)) for c, w in weights.items()}
                self._tabled |= dict.fromkeys(weights)
                favourites[argument.author] = max(belief, key=belief.__getitem__)
        return favourites

    def _table(
        self, goals: Sequence[int], favourites: Mapping[str, Config], earlier: Config, storm: bool
    ) -> None:
        """Add what our alarms suggest, given what the others favour. In a storm, only the best of it."""
        boundary, network = self._boundary, self._boundary.reasoner.network
        pulls = {}
        for author, config in favourites.items():
            for node in boundary.known(config):
                if network.nodes.item(node, net.KIND) == net.FAULT and network.owners[node] == author:
                    pulls[node] = _CAUSE_PULL
                elif network.library.kinds.get(network.keys[node][0]) == "state":
                    pulls[node] = _STATE_PULL
        beyond = frozenset().union(*favourites.values()).difference(boundary.nodes)
        self._tabled[earlier] = None
        for attempt in ({}, pulls):
            if (key := frozenset(attempt.items())) not in self._tried:
                self._tried.add(key)
                configs = boundary.suggestions(goals, attempt)[: 1 if storm else None]
                self._tabled |= dict.fromkeys(configs if attempt or not pulls else configs[:2])
                if configs and attempt:
                    self._tabled[configs[0] | beyond] = None
                elif configs:
                    self._tabled |= {configs[0] | config: None for config in favourites.values()}
        for config in () if storm else favourites.values():
            self._counter(goals, config)

    def _counter(self, goals: Sequence[int], favourite: Config) -> None:
        """Table what a private cause of ours would make of a neighbour's favourite, such as one dead router
        behind several border links. The neighbour cannot know that those belong together."""
        boundary, world = self._boundary, self._boundary.reasoner.world
        network = world.network
        states = [
            n for n in boundary.known(favourite) if network.library.kinds.get(network.keys[n][0]) == "state"
        ]
        pulls = dict.fromkeys(states, 2 * _STATE_PULL)
        pulls |= {
            fault: -_FIRM for node in states for fault in world.suspects(node) if fault in network.owners
        }
        if pulls and (key := frozenset(pulls.items())) not in self._tried:
            self._tried.add(key)
            for config in boundary.suggestions(goals, pulls)[:2]:
                taken = set(map(_resource, config))
                self._tabled[config.union(name for name in favourite if _resource(name) not in taken)] = None

    def _project(self, config: Config) -> tuple[int, ...]:
        return tuple(self._boundary.known(config))

    def _weigh(self, goals: list[int], standing: list[int]) -> None:
        if (goals, standing) != self._grounds:
            self._grounds, self._solutions = (goals, standing), {}
        for nodes in map(self._project, self._tabled):
            if nodes not in self._solutions:
                self._solutions[nodes] = self._boundary.weigh(goals, nodes)

    def _belief(
        self, own: Mapping[Config, float], heard: Mapping[str, Mapping[Config, float]]
    ) -> dict[Config, float]:
        """Log probabilities. A neighbour's causes are assumed in what it has not weighed."""
        world, network = self._boundary.reasoner.world, self._boundary.reasoner.network
        belief = {}
        for config, weight in own.items():
            silent = [
                node
                for node in self._project(config)
                if world.kinds[node] == net.FAULT
                and not self._boundary.is_ours(node)
                and config not in heard.get(network.owners[node], ())
            ]
            weight += float(np.log(world.bases(silent)).sum()) if silent else 0
            for weights in heard.values():
                if config in weights:
                    weight += weights[config] - weights.get(NOTHING, 0)
            belief[config] = weight
        return belief

    def _posterior(self) -> dict[Config, float]:
        """Over the configurations that every speaker has weighed."""
        weighed = [c for c in self._tabled if all(c in weights for weights in self._heard.values())] or [
            NOTHING
        ]
        logs = self._belief({c: self._solutions[self._project(c)].log_weight for c in weighed}, self._heard)
        top = max(logs.values())
        weights = {config: math.exp(log - top) for config, log in logs.items() if log > top - 2 * _MARGIN}
        total = sum(weights.values())
        return {config: weight / total for config, weight in weights.items()}


def _resource(variable: str) -> str:
    return variable.partition("(")[2]


def configurations(statement: Statement) -> dict[Config, float]:
    """The weights of a statement on boundary variables, by the set of those that hold."""
    return {
        frozenset(name for name, state in zip(statement.variables, row, strict=True) if state == YES): weight
        for row, weight in zip(statement.configurations, statement.weights, strict=True)
    }


def _statement(logs: Mapping[Config, float], *, distribution: bool) -> Statement | None:
    variables = tuple(sorted(frozenset().union(*logs)))
    if not variables:
        return None
    configs, top = sorted(logs, key=sorted), max(logs.values())
    weights = [max(math.exp(logs[config] - top), _LEAST) for config in configs]
    total = sum(weights) if distribution else 1
    rows = tuple(tuple(YES if name in config else NO for name in variables) for config in configs)
    return Statement(variables, rows, tuple(weight / total for weight in weights))
