"""The workbench's table of marginals. A page has hundreds of rows, which a template fills far slower."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from html import escape
from itertools import zip_longest

from markupsafe import Markup

from aitia_api.v1.model_pb2 import ModelVariable
from aitia_services.console.wording import bar, percent

_escape = lru_cache(maxsize=4096)(escape)


def cards(shown: Iterable[tuple[ModelVariable, Sequence[float]]], findings: Mapping[str, str]) -> Markup:
    """From each variable and its marginal, which is empty if there is none."""
    return Markup("".join([part for pair in shown for part in _card(*pair, findings)]))


def _card(variable: ModelVariable, marginal: Sequence[float], findings: Mapping[str, str]) -> Iterator[str]:
    name, seen = _escape(variable.name), findings.get(variable.name)
    yield (
        f'<section class="card"><h2 title="{_escape(variable.label)}">'
        f'<button name="search" value="{name}">{name}</button></h2><div class="tall">'
    )
    for state, chance in zip_longest(variable.states[:], marginal):
        text = _escape(state)
        if state == seen:
            action, number = f'class="choice set" name="drop" value="{name}"', "✓ seen"
        else:
            action = f'class="choice" name="set" value="{name}={text}"'
            number = "" if chance is None else _escape(percent(chance, 1))
        yield (
            f'<button form="findings" {action}><span>{text}</span>{bar(chance or 0)}'
            f'<span class="number">{number}</span></button>'
        )
    yield "</div></section>"
