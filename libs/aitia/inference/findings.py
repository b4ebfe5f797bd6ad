"""Evidence as weights: one number from 0 to 1 for every state of every variable."""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from aitia.arrays import Floats, Ints
from aitia.errors import InputError, numbered
from aitia.jit import kernel
from aitia.models import Evidence, FactorGraph


class Weigher:
    """Turns evidence on one model into weights. Hidden carries of gates have weights too, always 1."""

    def __init__(self, model: FactorGraph):
        self.model = model
        self._cards = model.flat.cards
        self.starts: list[int] = [0, *self._cards.cumsum().tolist()]

    @cached_property
    def _codes(self) -> dict[str, dict[object, tuple[int, int]]]:
        return {
            variable.name: {state: (position, index) for index, state in enumerate(variable.states)}
            for position, variable in enumerate(self.model.variables)
        }

    def weigh(self, cases: Sequence[Evidence]) -> tuple[Floats, Floats]:
        """Weights (case, state), and for each case the ln of what its likelihoods were divided by."""
        codes, count = self._codes, len(self._cards)
        states = np.empty((len(cases), count), np.int64)
        states.fill(-1)
        cells = states.reshape(-1).data  # three times as fast as indexing the array
        others = []
        for row, evidence in enumerate(cases):
            base = row * count
            for name, finding in evidence.items():
                try:
                    position, cells[base + position] = codes[name][finding]
                except (KeyError, TypeError):
                    others.append((row, name, finding))
        weights, scales = _spread(states, self._cards), np.zeros(len(cases))
        for row, name, finding in others:
            position = self.model.position(name)
            likelihood = self.model.variables[position].likelihood(finding)
            top = likelihood.max() or 1
            weights[row, self.starts[position] : self.starts[position + 1]] = likelihood / top
            scales[row] += math.log(top)
        return weights, scales

    def weigh_batch(self, cases: Sequence[Evidence] | Ints, first: int) -> tuple[Floats, Floats]:
        """`weigh`, for cases in either form. An error names its case; `first` cases came before these."""
        if isinstance(cases, np.ndarray):
            return self._weigh_positions(cases, first)
        try:
            return self.weigh(cases)
        except InputError:
            for number, case in enumerate(cases, first + 1):
                with numbered(number):
                    self.weigh([case])
            raise

    def _weigh_positions(self, states: Ints, first: int) -> tuple[Floats, Floats]:
        count = len(self.model.variables)
        if states.ndim != 2 or states.shape[1] != count or states.dtype.kind not in "iu":
            raise InputError(f"cases as an array need whole numbers in {count} columns, one per variable")
        for row, position in np.argwhere((states < -1) | (states >= self._cards[:count]))[:1]:
            name = self.model.variables[position].name
            error = InputError(f"{name!r} has no state number {states[row, position]}")
            error.case = first + int(row) + 1
            raise error
        return _spread(np.ascontiguousarray(states, np.int64), self._cards), np.zeros(len(states))

    def evidence(self, states: Ints) -> Evidence:
        """One row of state positions as named findings."""
        pairs = zip(self.model.variables, states, strict=True)
        return {variable.name: variable.states[state] for variable, state in pairs if state >= 0}


@kernel
def _spread(states: Ints, cards: Ints) -> Floats:
    total = 0
    for card in cards:
        total += card
    weights = np.empty((len(states), total))
    for case in range(len(states)):
        at = np.uint64(0)
        for v in range(len(cards)):
            seen = states[case, v] if v < states.shape[1] else -1
            for state in range(cards[v]):
                weights[case, at] = (seen < 0) | (seen == state)
                at += np.uint64(1)
    return weights
