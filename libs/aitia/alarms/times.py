"""Times as feeds and exports write them, as seconds since 1970. A zone or a date order is never guessed."""

import math
import re
from collections.abc import Callable, Iterable
from datetime import UTC, datetime, timedelta, tzinfo
from functools import cached_property
from typing import Literal
from zoneinfo import ZoneInfo, available_timezones

from dateutil import parser, tz

from aitia.errors import InputError, unknown
from aitia.names import fold

DateOrder = Literal["day-first", "month-first"]
NumberUnit = Literal["seconds", "spreadsheet-days"]

LATEST = datetime(2200, 1, 1, tzinfo=UTC).timestamp()

_NUMBER = re.compile(r"\d+(?:[.,]\d+)?(?:[eE]\+?\d+)?", re.ASCII)
_COMPACT = re.compile(r"(?:19|20)\d{12}|20\d\d[01]\d[0-3]\d[0-2]\d[0-5]\d")
# Behind any name of a weekday and any time of day.
_YEAR_LAST = re.compile(
    r"(?:[^\W\d]+\.?,? +)?(?P<clock>\d\d?:[\d:.]+(?: ?[AaPp][Mm])?(?: [A-Z]{3,4})?,? +)?"
    r"(?P<first>\d\d?)(?P<mark>[./ -]) ?(?P<second>\d\d?)(?P=mark) ?(?P<year>\d{4}|\d\d)(?![\d:])"
    r"[.,T ]*(?P<rest>.*)"
)
_EAST_ASIAN = re.compile(r"(\d{4}) ?[年년.] ?(\d\d?) ?[月월.] ?(\d\d?) ?[日일.]? *")
_DOTTED_CLOCK = re.compile(r"(?<=\d{4}-\d\d-\d\d[ T])(\d\d?)(?:[.h]|-(?=\d\d-))(\d\d)(?:[.-](\d\d))?(?!\d)")
_DAY = re.compile(r"20\d\d(?:0[1-9]|1[0-2])[0-3]\d")
_OFFSET = re.compile(r"(?:UTC|GMT)?([+-])(\d\d?):?([0-5]\d)?")
_SPREADSHEET_EPOCH = datetime(1899, 12, 30)
_JITTER = 300  # seconds by which the records of a file that is in order may yet be out of it


class SettingNeeded(InputError):
    """A time that could be read with one more setting."""


def iso(time: float) -> str:
    return datetime.fromtimestamp(time, UTC).isoformat().replace("+00:00", "Z")


def zone_named(name: str) -> tzinfo:
    """A zone from a name such as `Europe/Paris`, `UTC` or `+05:30`."""
    if name.upper() in ("UTC", "Z"):
        return UTC
    if (offset := _OFFSET.fullmatch(name.upper())) and int(offset[2]) < 24:
        return tz.tzoffset(None, int(offset[1] + "1") * (3600 * int(offset[2]) + 60 * int(offset[3] or 0)))
    try:
        return ZoneInfo(name[:100])
    except (KeyError, ValueError, OSError):
        zones = {fold(zone): zone for zone in available_timezones()}
    if fold(name) in zones:
        return ZoneInfo(zones[fold(name)])
    if name.isupper() or len(name) <= 4:  # the nearest to CEST would be EST
        raise InputError(f"unknown time zone {name!r:.60}; name a place, such as Europe/Paris, or an offset")
    raise unknown("time zone", name, zones.values())


def _from_iso(text: str) -> datetime:
    return datetime.fromisoformat(_with_colons(text) if text[13:14] in (".", "-") else text)


def _with_colons(text: str) -> str:
    """12.30 and 12h30 are half past twelve, where Python would see twelve and a fraction of a second."""
    return _DOTTED_CLOCK.sub(lambda clock: f"{clock[1]:0>2}:{clock[2]}:{clock[3] or '00'}", text)


class _Course:
    """The order of an input's times so far, which settles a local time that came twice."""

    def __init__(self) -> None:
        self._previous, self._least, self._most = 0.0, math.inf, -math.inf
        self._rose = self._fell = False

    def add(self, time: float) -> None:
        self._previous = time
        if time > self._most:
            self._most = time
        elif time < self._most - _JITTER:
            self._fell = True
        if time < self._least:
            self._least = time
        elif time > self._least + _JITTER:
            self._rose = True

    def choose(self, early: float, late: float) -> float:
        if self._rose == self._fell:
            return min(early, late, key=lambda time: abs(time - self._previous))
        if self._rose:
            return early if early >= self._most - _JITTER else late
        return late if late <= self._least + _JITTER else early


class Times:
    """Reads the times of one input. `others` gives all of them, where one may settle the order of dates."""

    def __init__(
        self,
        zone: str = "",
        order: DateOrder | None = None,
        unit: NumberUnit | None = None,
        others: Callable[[], Iterable[str]] = tuple,
    ):
        self._zone = zone_named(zone) if zone else None
        self._given_order = order
        self._unit = unit
        self._others = others
        self._course = _Course()
        self._start: float | None = None

    def read(self, value: object, start: float | None = None) -> float:
        """`start` is given where `value` is the end of what started then."""
        self._start = start
        try:
            if isinstance(value, str):
                time = self._text(value.strip())
            elif type(value) is int or type(value) is float:
                time = self._number(value)
            else:
                raise ValueError
        except InputError:
            raise
        except (ValueError, OverflowError):
            raise InputError(f"{value!r:.60} is not a date and time" if value else "no time given") from None
        if not 0 <= time < LATEST:
            raise InputError(f"the time {value!r:.60} is not between the years 1970 and 2200")
        if start is None:
            self._course.add(time)
        return time

    def _text(self, text: str) -> float:
        if text[4:5] != "-" and _NUMBER.fullmatch(text):
            if _COMPACT.fullmatch(text) or (len(text) == 8 and self._are_dates and _DAY.fullmatch(text)):
                return self._placed(datetime.strptime(text.ljust(14, "0"), "%Y%m%d%H%M%S"), text)
            number = float(text.replace(",", "."))
            if "E+" in text.upper() and len(text) < 13:
                raise InputError(f"a spreadsheet has rounded the time {text!r}; export it again as text")
            return self._number(number)
        try:
            moment = _from_iso(text)
        except ValueError:
            moment = self._spelt(text)
        return moment.timestamp() if moment.tzinfo else self._placed(moment, text)

    def _number(self, number: float) -> float:
        if self._unit == "spreadsheet-days":
            return self._placed(
                _SPREADSHEET_EPOCH + timedelta(seconds=round(number * 86_400, 3)), str(number)
            )
        if self._unit is None and number < 1e5 and self._could_be_days:
            raise SettingNeeded(
                f"the time {number} may be seconds or a spreadsheet's date; "
                "set `time_unit: seconds` or `time_unit: spreadsheet-days` in the mapping file"
            )
        # Seconds, or thousandths, millionths or billionths of them: the plausible ranges do not overlap.
        return number / (1 if number < 1e11 else 1e3 if number < 1e14 else 1e6 if number < 1e17 else 1e9)

    @cached_property
    def _could_be_days(self) -> bool:
        numbers = [float(text.replace(",", ".")) for text in self._others() if _NUMBER.fullmatch(text)]
        return any(n % 1 for n in numbers) and all(40_000 < n < 55_000 for n in numbers)

    @cached_property
    def _are_dates(self) -> bool:
        """20270314 could count seconds from a start, but not if every time looks like that."""
        texts = list(filter(None, self._others()))
        return self._unit is None and bool(texts) and all(map(_DAY.fullmatch, texts))

    def _placed(self, moment: datetime, text: str) -> float:
        if self._zone is None:
            raise SettingNeeded(
                f"the time {text!r} has no time zone; give one with --timezone (such as UTC or Europe/Paris) "
                "or as `timezone:` in the mapping file"
            )
        early = moment.replace(tzinfo=self._zone).timestamp()
        late = moment.replace(tzinfo=self._zone, fold=1).timestamp()
        if late <= early:
            return early
        # The clocks went back, so this time came twice.
        if self._start is not None:
            return early if early >= self._start else late
        return self._course.choose(early, late)

    def _spelt(self, text: str) -> datetime:
        if len(text) > 80:
            raise ValueError
        if date := _YEAR_LAST.fullmatch(text):
            first, second = int(date["first"]), int(date["second"])
            day_first = self._day_first(first, second, date["mark"], text)
            day, month = (first, second) if day_first else (second, first)
            if month > 12:
                raise ValueError
            year, clock = f"20{date['year']}"[-4:], date["clock"] or ""
            text = f"{year}-{month:02}-{day:02} {clock}{date['rest']}".strip(", ")
            try:
                return _from_iso(text)
            except ValueError:
                pass
        elif date := _EAST_ASIAN.match(text):
            text = f"{date[1]}-{date[2]:0>2}-{date[3]:0>2} {text[date.end() :]}"
        text = _with_colons(text)
        # dateutil reads GMT+1 the POSIX way, as west of Greenwich; exports mean east.
        text = re.sub(r"(?:UTC|GMT)(?=[+-]\d)", "", text)
        names: list[str] = []

        def zone(name: str | None, offset: int | None) -> tzinfo | None:
            if offset is None and name:
                names.append(name)
            return None if offset is None else tz.tzoffset(None, offset)

        # Two defaults show whether the text gives a whole date.
        one, other = (parser.parse(text, default=datetime(2000 + n, n, n), tzinfos=zone) for n in (1, 3))
        if one != other:
            raise ValueError
        return self._abbreviated(one, names[0], text) if names else one

    def _abbreviated(self, moment: datetime, name: str, text: str) -> datetime:
        """Abbreviations such as CST name several zones, so they only confirm the one that was set."""
        for turn in (0, 1):
            placed = moment.replace(tzinfo=self._zone, fold=turn)
            if placed.tzname() == name:
                return placed
        raise SettingNeeded(
            f"{name} in the time {text!r} does not settle the time zone; "
            "name a zone that uses it (such as Europe/Paris for CET) with --timezone or `timezone:`"
        )

    def _day_first(self, first: int, second: int, mark: str, text: str) -> bool:
        if order := self._given_order or self._evident_order:
            return order == "day-first"
        if mark == "." or first == second or max(first, second) > 12:
            return second <= 12
        raise SettingNeeded(
            f"the day and month of {text!r} are ambiguous; give --date-order day-first or month-first, "
            "or `date_order:` in the mapping file"
        )

    @cached_property
    def _evident_order(self) -> DateOrder | None:
        found = filter(None, map(_YEAR_LAST.match, self._others()))
        dates = [(int(a), int(b)) for a, b in {date.group("first", "second") for date in found}]
        day_first = any(second <= 12 < first <= 31 for first, second in dates)
        month_first = any(first <= 12 < second <= 31 for first, second in dates)
        return None if day_first == month_first else "day-first" if day_first else "month-first"
