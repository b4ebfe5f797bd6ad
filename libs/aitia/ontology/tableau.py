"""A quick, sound and incomplete tableau that says which axioms it used.

It finds nearly every conflict in a fraction of a millisecond, where the complete reasoner needs dozens of
calls to isolate one. When it finds none, that proves nothing.
"""

from collections.abc import Container, Iterable
from math import inf
from typing import Any

from aitia.ontology.rules import ALWAYS, AND, AT_LEAST, AT_MOST, NOMINAL, OBJECT, OR, TOP, Rules

# A step of a proof: an axiom (or ALWAYS, or the mark of a choice), then the steps that it rests on.
Why = tuple[Any, ...]

_GIVEN: Why = (ALWAYS,)
_MAX_OPEN_CHOICES = 100
_MAX_CHOICES = 400
_MAX_CLASHES = 50


class _Node:
    __slots__ = ("depth", "edges", "label", "limits", "name", "origin", "same")

    def __init__(self, name: int = TOP, origin: "tuple[_Node, int] | None" = None):
        self.name = name  # the nominal of an individual or literal
        self.origin = origin  # the node and restriction that it is a witness for
        self.depth: int = origin[0].depth + 1 if origin else 0
        self.label: dict[int, Why] = {}
        self.edges: dict[int, dict[_Node, Why]] = {}
        self.limits: dict[int, dict[int, Why]] = {}
        self.same: dict[_Node, Why] = {}


class Tableau:
    """One attempt, with the axioms in `off` left out, and no witness more than `depth` steps from a root."""

    def __init__(self, rules: Rules, off: Container[int], depth: float = inf):
        self.wanted: set[int] = set()  # the axioms of `off` that would have applied
        self._rules = rules
        self._off = off
        self._depth = depth
        self._named: dict[int, _Node] = {}
        self._witnessed: dict[int, None] = {}
        self._fresh: list[tuple[_Node, int, Why]] = []
        self._demands: list[tuple[_Node, int]] = []
        self._choices: list[tuple[_Node, int]] = []
        self._met = self._chosen = self._tries = 0
        self._trail: list[tuple[dict[Any, Any], Any]] = []
        self._clashes: list[Why] = []

    def refute(self, concept: int) -> list[frozenset[int]]:
        """Sets of axioms that each leave `concept` without a member."""
        self._start(concept)
        return self._conflicts()

    def refute_facts(self) -> list[frozenset[int]]:
        """Inconsistent sets of axioms: the first few dozen that one pass meets."""
        self._start(TOP)
        for name in self._rules.individuals:
            self._individual(name)
        self._expand(_MAX_CLASHES)
        return self._conflicts()

    def consequences(self, concept: int) -> Iterable[int]:
        """Concepts that certainly include `concept`."""
        root = self._start(concept)
        self._expand()
        return root.label

    def _start(self, concept: int) -> _Node:
        root = _Node()
        for known in (TOP, OBJECT, concept):
            self._add(root, known, _GIVEN)
        return root

    def _conflicts(self) -> list[frozenset[int]]:
        self._expand()
        if self._clashes:
            return [frozenset(_grounds(clash)) for clash in self._clashes[:_MAX_CLASHES]]
        grounds = self._search(0)
        return [] if grounds is None else [frozenset(grounds)]

    def _search(self, level: int) -> set[int] | None:
        """The grounds of a clash that every remaining choice leads to, jumping over those it does not use."""
        self._expand()
        if self._clashes:
            return _grounds(self._clashes[0])
        choice = self._next_choice() if level < _MAX_OPEN_CHOICES and self._tries < _MAX_CHOICES else None
        if choice is None:
            return None
        node, concept = choice
        mark = ALWAYS - 1 - level
        saved = len(self._trail), len(self._demands), len(self._choices), self._met, self._chosen
        grounds: set[int] = set()
        for option in self._rules.shapes[concept].parts:
            self._tries += 1
            self._add(node, option, (mark, node.label[concept]))
            found = self._search(level + 1)
            if found is None or mark not in found:
                return found
            grounds |= found
            self._restore(*saved)
        return grounds - {mark}

    def _next_choice(self) -> tuple[_Node, int] | None:
        while self._chosen < len(self._choices):
            node, concept = self._choices[self._chosen]
            self._chosen += 1
            if node.label.keys().isdisjoint(self._rules.shapes[concept].parts):
                return node, concept
        return None

    def _restore(self, trail: int, demands: int, choices: int, met: int, chosen: int) -> None:
        for table, key in self._trail[trail:]:
            del table[key]
        del self._trail[trail:], self._demands[demands:], self._choices[choices:]
        self._met, self._chosen = met, chosen
        self._fresh.clear()
        self._clashes.clear()

    def _expand(self, enough: int = 1) -> None:
        """Apply every rule that involves no choice, breadth first so that proofs are short."""
        while len(self._clashes) < enough:
            if self._fresh:
                batch, self._fresh = self._fresh, []
                for node, concept, why in batch:
                    self._follow(node, concept, why)
            elif self._met < len(self._demands):
                self._met += 1
                self._witness(*self._demands[self._met - 1])
            else:
                return

    def _add(self, node: _Node, concept: int, why: Why) -> None:
        label = node.label
        if concept in label:
            return
        if concept ^ 1 in label:
            self._clashes.append((ALWAYS, why, label[concept ^ 1]))
            return
        label[concept] = why
        if self._tries:
            self._trail.append((label, concept))
        self._fresh.append((node, concept, why))

    def _put(self, table: dict[Any, Any], key: object, value: object) -> None:
        table[key] = value
        if self._tries:
            self._trail.append((table, key))

    def _holds(self, axiom: int) -> bool:
        if axiom in self._off:
            self.wanted.add(axiom)
            return False
        return True

    def _follow(self, node: _Node, concept: int, why: Why) -> None:
        rules, label = self._rules, node.label
        for implied, axiom in rules.implies[concept]:
            if implied not in label and self._holds(axiom):
                self._add(node, implied, (axiom, why))
        for rivals in rules.rivals[concept]:
            for rival in label.keys() & rivals:
                if rival != concept and (reason := self._disjoint(concept, rival)) is not None:
                    self._clashes.append((reason, why, label[rival]))
        for whole in rules.conjunctions[concept]:
            members = rules.shapes[whole].parts
            if whole not in label and all(member in label for member in members):
                self._add(node, whole, (ALWAYS, *(label[member] for member in members)))
        for twin, because in node.same.items():
            self._add(twin, concept, (ALWAYS, why, because))
        if rules.shapes[concept].kind:
            self._unfold(node, concept, why)

    def _unfold(self, node: _Node, concept: int, why: Why) -> None:
        kind, parts, role, _ = self._rules.shapes[concept]
        if kind == AT_LEAST:
            self._demands.append((node, concept))
        elif kind == AT_MOST:
            self._put(node.limits.setdefault(role, {}), concept, why)
            for neighbour in list(node.edges.get(role, ())):
                self._limit(node, concept, neighbour)
        elif kind == AND:
            for part in parts:
                self._add(node, part, why)
        elif kind == OR:
            self._choices.append((node, concept))
        elif kind == NOMINAL:
            self._merge(node, self._individual(concept), why)

    def _disjoint(self, first: int, second: int) -> int | None:
        for members, axiom in self._rules.groups[first]:
            if second in members and self._holds(axiom):
                return axiom
        return None

    def _individual(self, name: int) -> _Node:
        if name not in self._named:
            self._put(self._named, name, node := _Node(name))
            for known in (TOP, name) if name in self._rules.values else (TOP, OBJECT, name):
                self._add(node, known, _GIVEN)
        return self._named[name]

    def _witness(self, node: _Node, concept: int) -> None:
        _, (filler,), role, number = self._rules.shapes[concept]
        why = node.label[concept]
        if number == 1 and any(filler in other.label for other in node.edges.get(role, ())):
            return
        if number == 1 and self._rules.shapes[filler].kind == NOMINAL:
            self._connect(node, role, self._individual(filler), why)
            return
        if node.depth >= self._depth:
            return
        # Below the first two levels each restriction gets one witness in all, which ends every cycle.
        if concept not in self._witnessed:
            self._put(self._witnessed, concept, None)
        elif node.depth > 1 or (node.depth and not node.limits):
            return
        witness = _Node(origin=(node, concept))
        for known in (TOP, filler) if role in self._rules.data_roles else (TOP, OBJECT, filler):
            self._add(witness, known, why)
        self._connect(node, role, witness, why)

    def _connect(self, source: _Node, first: int, target: _Node, because: Why) -> None:
        roles = [(first, because)]
        for role, why in roles:
            if target in source.edges.get(role, ()):
                continue
            for node, way, other in ((source, role, target), (target, role ^ 1, source)):
                self._put(node.edges.setdefault(way, {}), other, why)
                if way in self._rules.has:
                    self._add(node, self._rules.has[way], why)
                for limit in node.limits.get(way, ()):
                    self._limit(node, limit, other)
            for wider, axiom in self._rules.super_roles.get(role, ()):
                if self._holds(axiom):
                    roles.append((wider, (axiom, why)))

    def _limit(self, node: _Node, concept: int, neighbour: _Node) -> None:
        shapes = self._rules.shapes
        _, (filler,), role, number = shapes[concept]
        why = (ALWAYS, node.label[concept], node.edges[role][neighbour])
        if number == 0:
            self._add(neighbour, filler ^ 1, why)
            axiom = self._rules.transitive.get(role)
            if axiom is not None and self._holds(axiom):
                self._add(neighbour, concept, (axiom, why))
            return
        if filler not in neighbour.label:
            return
        if neighbour.origin and neighbour.origin[0] is node:
            # One witness stands for all that were asked for, but they need share nothing except the filler.
            demand = shapes[neighbour.origin[1]]
            if demand.number > number and filler in (TOP, *demand.parts):
                # An edge that rests on a later choice may be this witness's alone.
                edge, asked = node.edges[role][neighbour], node.label[neighbour.origin[1]]
                if all(ground >= 0 for ground in _grounds(edge) - _grounds(asked)):
                    self._clashes.append(why)
        counted = {
            other: (ALWAYS, edge, other.label[filler])
            for other, edge in node.edges[role].items()
            if filler in other.label
        }
        if number > 1:
            self._count(counted, number, node.label[concept])
        elif (first := next(iter(counted))) is not neighbour:
            self._merge(first, neighbour, (ALWAYS, node.label[concept], counted[first], counted[neighbour]))

    def _count(self, counted: dict[_Node, Why], most: int, why: Why) -> None:
        """Clash if more than `most` of the nodes are known to differ."""
        apart: list[_Node] = []
        steps = [why]
        for node, because in counted.items() if len(counted) > most else ():
            axioms = [self._disjoint(node.name, other.name) for other in apart]
            if node.name != TOP and None not in axioms:
                apart.append(node)
                steps += [because, *((axiom,) for axiom in axioms)]
            if len(apart) > most:
                self._clashes.append((ALWAYS, *steps))
                return

    def _merge(self, first: _Node, second: _Node, why: Why) -> None:
        if first is second or second in first.same:
            return
        if TOP not in (first.name, second.name):
            axiom = self._disjoint(first.name, second.name)
            if axiom is not None:
                self._clashes.append((axiom, why))
                return
        for node, twin in ((first, second), (second, first)):
            self._put(node.same, twin, why)
            for concept, because in list(node.label.items()):
                self._add(twin, concept, (ALWAYS, because, why))


def _grounds(why: Why) -> set[int]:
    """The axioms and choices of a proof."""
    grounds, seen, stack = set(), set(), [why]
    while stack:
        step = stack.pop()
        if id(step) not in seen:
            seen.add(id(step))
            grounds.add(step[0])
            stack += step[1:]
    return grounds - {ALWAYS}
