"""Values as a page shows them."""

import math
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

from google.protobuf.message import Message
from google.protobuf.timestamp_pb2 import Timestamp
from markupsafe import Markup

from aitia.incidents.records import UNEXPLAINED
from aitia.prose import listing
from aitia.topology.resources import kind_of, label_of
from aitia_api.v1.incident_pb2 import IncidentCause
from aitia_services.runtime.incident_wire import seconds

_UNITS = ((86_400, "d"), (3600, "h"), (60, "min"))
_PREPOSITIONS = {"domain": "in"} | dict.fromkeys(("link", "port", "card", "circuit", "bundle", "feed"), "on")


def percent(chance: float, decimals: int = 0) -> str:
    """What is merely near 0 or 1 does not read as certain."""
    least = 0.01 / 10**decimals
    if 0 < chance < least:
        return f"<{least:.{decimals}%}"
    return f">{1 - least:.{decimals}%}" if 1 - least < chance < 1 else f"{chance:.{decimals}%}"


def bar(share: float, kind: str = "") -> str:
    """As HTML. `kind` is a template's own word, so it is not escaped."""
    return (
        f'<svg class="meter {kind}" aria-hidden="true">'
        '<rect class="track" width="100%" height="100%" rx="3"/>'
        f'<rect class="fill" width="{share:.1%}" height="100%" rx="3"/></svg>'
    )


def meter(share: float, kind: str = "") -> Markup:
    return Markup(bar(share, kind))


def odds(bits: float) -> str:
    if abs(bits) > 20:
        return "conclusive" if math.isinf(bits) else ">1M to 1"
    ratio = 2 ** abs(bits)
    return f"{ratio:,.0f} to 1" if ratio >= 10 else f"{ratio:.2g} to 1"


def count(number: int, noun: str = "", plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 or not noun else plural or f'{noun}s'}".strip()


def span(length: float) -> str:
    size, unit = next((pair for pair in _UNITS if length >= 2 * pair[0]), (1, "s"))
    return f"{max(length, 0) // size:,.0f} {unit}"


def clock(time: Timestamp | float, form: str = "%Y-%m-%d %H:%M:%S") -> str:
    return datetime.fromtimestamp(seconds(time) if isinstance(time, Timestamp) else time, UTC).strftime(form)


def shortened(text: str, most: int) -> str:
    """Without its middle, as names differ mostly at their ends."""
    return text if len(text) <= most else f"{text[: most // 2]}…{text[-(most - most // 2 - 1) :]}"


def words(name: str) -> str:
    return name.replace("_", " ")


def capital(text: object) -> str:
    return str(text)[:1].upper() + str(text)[1:]


def sentence(text: object) -> str:
    """A message of the API, which may start with a file's name that must keep its case."""
    first, space, rest = str(text).partition(" ")
    whole = (capital(first) if first.isalpha() else first) + space + rest
    return whole if whole.endswith((".", "?")) else f"{whole}."


def enum(message: Message, field: str) -> str:
    """`open` for INCIDENT_STATE_OPEN."""
    kind = message.DESCRIPTOR.fields_by_name[field].enum_type
    assert kind is not None
    prefix = kind.values[0].name.removesuffix("UNSPECIFIED")
    value = kind.values_by_number.get(getattr(message, field), kind.values[0])
    return words(value.name.removeprefix(prefix).lower())


def preposition(cause: IncidentCause) -> str:
    return "near" if cause.cause == UNEXPLAINED else _PREPOSITIONS.get(kind_of(cause.resource_id), "at")


def cause_of(cause: IncidentCause) -> str:
    return words(cause.cause) + (f" {preposition(cause)} {cause.resource}" if cause.resource else "")


FILTERS: dict[str, Callable[..., Any]] = {
    function.__name__: function
    for function in (
        *(percent, odds, count, span, clock, seconds, words, capital, sentence, listing, enum),
        *(preposition, cause_of, label_of, shortened, meter),
    )
}
