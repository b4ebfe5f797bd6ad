"""Findings as people type them, checked against a model."""

import re
from collections.abc import Callable, Hashable, Iterable, Mapping
from functools import cached_property
from typing import Any

from aitia.errors import InputError, unknown
from aitia.formats.building import is_number
from aitia.formats.tokens import excerpt
from aitia.models import FactorGraph, Finding, Variable
from aitia.names import caseless

Case = dict[str, Finding]


class Reader:
    """Makes each finding a state under its true name, or a list of likelihoods.

    A name may differ from the model's in letter case, as long as only one fits.
    """

    def __init__(self, model: FactorGraph):
        self.model = model
        self._states: dict[tuple[str, str], str | None] = {}  # a file of cases repeats a few spellings

    @cached_property
    def _folded(self) -> dict[str, list[Variable]]:
        variables: dict[str, list[Variable]] = {}
        for variable in self.model.variables:
            variables.setdefault(caseless(variable.name), []).append(variable)
        return variables

    @cached_property
    def _longest(self) -> int:
        return max(map(len, self.model.positions))

    def find(self, name: str) -> Variable | None:
        if name in self.model:
            return self.model[name]
        alike = self._folded.get(caseless(name), [])
        return alike[0] if len(alike) == 1 else None

    def variable(self, name: str) -> Variable:
        """Like `find`, but an unknown name is an error that names the nearest."""
        variable = self.find(name)
        return self.model[name.strip()] if variable is None else variable

    def names(self, typed: Iterable[str]) -> list[str]:
        return [self.variable(name).name for name in typed]

    def state(self, variable: Variable, text: str) -> str | None:
        """The state that `text` names or, for a binned variable, falls in."""
        key = variable.name, text
        if key not in self._states:
            self._states[key] = _state(variable, text)
        return self._states[key]

    def finding(self, variable: Variable, text: str) -> Finding:
        """A state's name outranks any other reading of the text."""
        state = self.state(variable, text)
        if state is not None:
            return state
        text = text.strip()
        weights = text.removeprefix("[").removesuffix("]").split(",")
        if len(weights) < 2 or not all(map(is_number, weights)):
            raise unknown("state", text, variable.states, f"of {variable.name!r}")
        if variable.cuts is not None and re.fullmatch(r"-?\d+,\d+(\.\d+)?", text):
            number, likelihoods = text.replace(",", "" if "." in text else "."), f"[{text}]"
            raise InputError(f"{text!r} for {variable.name!r} is unclear; write {number} or {likelihoods}")
        return _likelihoods(variable, [float(weight) for weight in weights])

    def splits(self, text: str) -> list[tuple[Variable, str]]:
        """Each way to read `text` as a variable, an equals sign and the rest."""
        signs = re.finditer("=", text[: 2 * self._longest + 100])
        splits = ((self.find(text[: sign.start()]), text[sign.end() :]) for sign in signs)
        return [(variable, rest) for variable, rest in splits if variable is not None]

    def typed(self, text: str) -> tuple[str, Finding]:
        """One `VAR=STATE`. Either side may hold `=`: the model decides which of them parts the two."""
        if "=" not in text:
            raise InputError(f"a finding is written VAR=STATE, not {excerpt(text)}")
        readings, errors = [], []
        for variable, rest in self.splits(text):
            try:
                readings.append((variable.name, self.finding(variable, rest)))
            except InputError as error:
                errors.append(error)
        if len(readings) > 1:
            raise InputError(f"{text!r} may be a finding on {readings[0][0]!r} or on {readings[1][0]!r}")
        if readings:
            return readings[0]
        raise errors[-1] if errors else unknown("variable", text.split("=")[0].strip(), self.model.positions)

    def mapped(self, pairs: Iterable[tuple[str, Any]]) -> Case:
        """A case from a document whose scalars are text. An empty value is no finding."""
        case: Case = {}
        for name, value in pairs:
            variable = self.variable(name)
            if isinstance(value, Mapping | list):
                enter(case, variable.name, _likelihoods(variable, value))
            elif value is not None and (value != "" or "" in variable.states):
                text = str(value).lower() if isinstance(value, bool) else str(value)
                enter(case, variable.name, self.finding(variable, text))
        return case


def enter(case: Case, name: str, finding: Finding) -> None:
    if case.setdefault(name, finding) != finding:
        raise InputError(f"{name!r} is given two findings, {case[name]} and {finding}")


def _number(text: str) -> float | None:
    """pandas writes the state 1 as 1.0 in a column that has gaps."""
    return float(text) if re.fullmatch(r"\s*-?\d+(\.0+)?\s*", text) else None


def _state(variable: Variable, text: str) -> str | None:
    position = variable.find(text)
    if position is not None:
        return variable.states[position]
    keys: tuple[Callable[[str], Hashable], ...] = (str.strip, caseless, _number)
    for key in keys:
        wanted = key(text)
        alike = [state for state in variable.states if wanted is not None and key(state) == wanted]
        if len(alike) == 1:
            return alike[0]
    return None


def _likelihoods(variable: Variable, weights: Any) -> list[float]:
    if isinstance(weights, Mapping):
        named = {_state(variable, state) or state: weight for state, weight in weights.items()}
        if len(named) < len(weights):
            raise InputError(f"the likelihoods of {variable.name!r} name a state twice")
        weights = named
    likelihoods: list[float] = variable.likelihood(weights).tolist()
    return likelihoods
