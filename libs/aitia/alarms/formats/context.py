"""What the readers of one input share: its settings, and the batch that they fill."""

from collections.abc import Callable, Iterable
from math import nan
from typing import Any, NamedTuple

import msgspec

from aitia.alarms import vocabulary
from aitia.alarms.mapping import Mapping
from aitia.alarms.records import Alarm, Batch, Rejected, fold
from aitia.alarms.times import SettingNeeded
from aitia.errors import InputError, TooLarge

MAX_NAME = 1000  # characters in a device, component, alarm name, qualifier or id
MAX_REJECTED = 100_000  # once they are also nine records in ten
_MAX_QUOTED = 2000
_SCALARS = frozenset({str, int, float, bool})

Json = dict[str, Any]


class Envelope(NamedTuple):
    """What a CloudEvent says of the record inside it, for where the record does not."""

    time: object = None
    subject: str = ""
    type: str = ""
    message: str = ""


class Context:
    def __init__(self, mapping: Mapping, received: float | None = None, feed: str = ""):
        self.mapping = mapping
        self.feed = feed
        self.received = nan if received is None else received  # NaN is filled in from neighbouring records
        self.batch = Batch()
        self.times = mapping.times()
        self.envelope = Envelope()
        self.line: int | None = None
        self.unsettled: list[InputError] = []
        self.labels = {
            field: vocabulary.label_names(field, getattr(mapping.labels, field))
            for field in vocabulary.LABELS
        }
        self._narrowed: dict[tuple[str, ...], dict[str, tuple[str, ...]]] = {}
        self.states = vocabulary.STATE_WORDS | {fold(k): v for k, v in mapping.states.items() if v}
        self.clearing = {word for word, means in vocabulary.severities(mapping).items() if means == "clear"}

    def labels_among(self, present: tuple[str, ...]) -> dict[str, tuple[str, ...]]:
        """`labels`, narrowed to those that a record has. A feed has few different sets of them."""
        if (narrowed := self._narrowed.get(present)) is None:
            narrowed = {f: tuple(n for n in names if n in present) for f, names in self.labels.items()}
            self._narrowed[present] = narrowed
        return narrowed

    def each(self, records: Iterable[Any], read: Callable[[Json, "Context"], Alarm | None]) -> None:
        """Read each record, setting aside those that cannot be. A reader returns None for one it ignored."""
        for record in records:
            try:
                if not isinstance(record, dict):
                    raise InputError("not a JSON object")
                if alarm := read(record, self):
                    self.keep(alarm)
            except InputError as error:
                self.reject(error, msgspec.json.encode(record).decode())

    def keep(self, alarm: Alarm) -> None:
        if len(alarm.device) + len(alarm.component) + len(alarm.name) + len(alarm.qualifier) > MAX_NAME:
            raise InputError(f"its names are longer than the limit of {MAX_NAME:,} characters")
        if len(alarm.key) > MAX_NAME or len(alarm.message) > MAX_NAME:
            raise InputError(f"its id is longer than the limit of {MAX_NAME:,} characters")
        if alarm.end is not None and alarm.end < alarm.time:
            raise InputError("it clears before it is raised")
        alarm.message = alarm.message or self.envelope.message
        self.batch.alarms.append(alarm)

    def reject(self, error: InputError, record: str) -> None:
        rejected = self.batch.rejected
        if len(rejected) >= MAX_REJECTED and len(rejected) > 9 * len(self.batch.alarms):
            raise TooLarge(
                f"more than the limit of {MAX_REJECTED:,} records cannot be read; "
                f"the first is {rejected[0].place}: {rejected[0].reason}"
            )
        if isinstance(error, SettingNeeded):
            error.line = self.line
            self.unsettled.append(error)
        place = f"record {self.batch.records + 1}" if self.line is None else f"line {self.line}"
        rejected.append(Rejected(place, error.reason, record[:_MAX_QUOTED]))

    def ignore(self, reason: str) -> None:
        self.batch.ignored[reason] = self.batch.ignored.get(reason, 0) + 1

    def time(self, *values: object, start: float | None = None) -> float:
        """The first of `values` that is given, or else the envelope's time, or else the time of arrival."""
        for value in (*values, self.envelope.time):
            if value:
                return self.times.read(value, start)
        return self.received


def text(value: object) -> str:
    """A field that should be text, where feeds also send numbers and null."""
    if isinstance(value, str):
        return value.strip()
    if value is None:
        return ""
    if type(value) not in _SCALARS:
        raise InputError(f"expected text, got {value!r:.60}")
    return str(value)


def section(record: Json, name: str) -> Json:
    """A field that should be an object, and may be absent."""
    value = record.get(name) or {}
    if not isinstance(value, dict):
        raise InputError(f"`{name}` must be an object")
    return value


def scalars(record: Json) -> dict[str, str]:
    return {key: str(value) for key, value in record.items() if type(value) in _SCALARS}
