"""A table of past cases: what was found in each, and what the cause turned out to be."""

import math
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from aitia import tables
from aitia.arrays import Floats, Ints
from aitia.errors import InputError
from aitia.files import FilePath
from aitia.learning.headers import read_perhaps_headless
from aitia.names import caseless
from aitia.numerals import is_missing, read_numbers

Report = Callable[[float], None]  # takes the share of the work that was just done

MAX_CAUSES = 1000
_FEW_CODES = 12
_TAIL = 0.05  # the share of a count's values that its two highest may have
_DASHES = frozenset("-\u2013\u2014")  # among numbers, each stands for an empty cell
_REGIONS = frozenset({"EU", "EMEA", "APAC", "LATAM", "SA"})
_PADDED = re.compile(r"\n0\d+\n")
_DECIMAL_POINT = re.compile(r"\.(\d{0,2}|\d{4,})\n")


@dataclass(frozen=True, eq=False)
class Categories:
    """A column of named states. A code is a position in `states`, or -1 for an empty cell."""

    name: str
    states: tuple[str, ...]
    codes: Ints

    def take(self, rows: Ints) -> "Categories":
        return replace(self, codes=self.codes[rows])

    def cells(self) -> list[str]:
        return [self.states[code] if code >= 0 else "" for code in self.codes.tolist()]

    def counts(self) -> Ints:
        return np.bincount(self.codes + 1, minlength=len(self.states) + 1)[1:]

    def only(self, kept: Ints) -> "Categories":
        """The column with just the states at these positions; the others become empty cells."""
        renumbered = np.full(len(self.states) + 1, -1)
        renumbered[kept] = np.arange(len(kept))
        return Categories(self.name, tuple(self.states[i] for i in kept), renumbered[self.codes])


@dataclass(frozen=True, eq=False)
class Amounts:
    """A column of numbers, with NaN for an empty cell."""

    name: str
    values: Floats

    def take(self, rows: Ints) -> "Amounts":
        return replace(self, values=self.values[rows])

    def cells(self) -> list[str]:
        return ["" if math.isnan(value) else repr(value) for value in self.values.tolist()]

    def bins(self, cuts: Sequence[float]) -> Ints:
        return np.where(np.isnan(self.values), -1, np.searchsorted(cuts, self.values))


Column = Categories | Amounts


@dataclass(frozen=True, eq=False)
class Cases:
    """Cases that all have a cause. `notes` tell the user what reading left out or merged."""

    cause: Categories
    columns: tuple[Column, ...]
    notes: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.cause.codes)

    def take(self, rows: Ints) -> "Cases":
        return Cases(self.cause.take(rows), tuple(column.take(rows) for column in self.columns))

    def select(self, positions: Iterable[int]) -> "Cases":
        return Cases(self.cause, tuple(self.columns[position] for position in positions))


def read_cases(
    path: FilePath,
    cause: str | None = None,
    *,
    columns: Collection[str] = (),
    ignore: Collection[str] = (),
    categorical: Collection[str] = (),
    report: Report = lambda share: None,
) -> Cases:
    """The cases in a file; see `from_sheet`. Unless the cause is named, the table may lack a header."""
    sheet = tables.read(path, expect=[cause]) if cause else read_perhaps_headless(path)
    return from_sheet(sheet, cause, columns=columns, ignore=ignore, categorical=categorical, report=report)


def from_sheet(
    sheet: tables.Sheet,
    cause: str | None = None,
    *,
    columns: Collection[str] = (),
    ignore: Collection[str] = (),
    categorical: Collection[str] = (),
    report: Report = lambda share: None,
) -> Cases:
    """The cases in a table whose `cause` is the named column, or the last.

    The findings are in `columns`, or in all the others, less those to `ignore`. Numbers in a column that is
    named `categorical` are codes, not amounts.
    """
    notes: list[str] = []
    target = len(sheet.header) - 1 if cause is None else sheet.position(cause)
    chosen = {sheet.position(name) for name in columns or sheet.header}
    chosen -= {target, *map(sheet.position, ignore)}
    if not chosen:
        raise InputError(f"no column of findings beside the cause {sheet.header[target]!r}", file=sheet.file)
    causes = _causes(sheet, target, notes)
    coded = {sheet.position(name) for name in categorical}
    labelled = np.flatnonzero(causes.codes >= 0)
    findings = []
    for position in sorted(chosen):
        findings.append(_column(sheet, position, labelled, position in coded, notes))
        report(1 / len(chosen))
    return Cases(causes.take(labelled), tuple(findings), tuple(notes))


def _causes(sheet: tables.Sheet, position: int, notes: list[str]) -> Categories:
    causes = _categories(sheet.header[position], sheet.column(position), notes)
    if not causes.states:
        raise InputError(f"no row has a cause in column {causes.name!r}", file=sheet.file)
    if len(causes.states) > MAX_CAUSES or len(causes.states) > max(20, 0.9 * causes.counts().sum()):
        raise InputError(
            f"column {causes.name!r} has {len(causes.states):,} different values in {len(sheet):,} rows; "
            f"a cause column needs values that repeat, and {MAX_CAUSES:,} at most",
            file=sheet.file,
        )
    if len(blank := np.flatnonzero(causes.codes < 0)):
        notes.append(
            f"Rows without a cause are left out: {len(blank):,}, the first on line {sheet.lines[blank[0]]}."
        )
    return causes


def _column(sheet: tables.Sheet, position: int, rows: Ints, coded: bool, notes: list[str]) -> Column:
    name, cells = sheet.header[position], sheet.column(position)
    if len(rows) < len(cells):
        cells = [cells[row] for row in rows.tolist()]
    if not coded:
        try:
            values = _amounts(name, cells, sheet.delimiter == ";", notes)
        except InputError as error:
            raise InputError(f"column {name!r}: {error.reason}", file=sheet.file) from None
        if values is not None:
            if not _are_codes(values):
                return Amounts(name, values)
            if not _DASHES.isdisjoint(cells):
                cells = ["" if cell in _DASHES else cell for cell in cells]
    return _categories(name, cells, notes)


def _amounts(name: str, cells: Sequence[str], comma_likely: bool, notes: list[str]) -> Floats | None:
    """The column as numbers, unless it is text or codes padded with zeros."""
    text = "\n" + "\n".join(cells) + "\n"
    if _PADDED.search(text):
        return None
    # The quick way, unless float() could misread: the port 1_2 as twelve, or a thousands point as a decimal.
    if "_" not in text and not (comma_likely and "." in text and not _DECIMAL_POINT.search(text)):
        with suppress(ValueError):
            return np.array([cell or "nan" for cell in cells], dtype=float)
    counts = Counter(cells)
    numbers = read_numbers(counts, comma_likely)
    words = [cell for cell in counts if not (cell in numbers or cell in _DASHES or is_missing(cell))]
    if not numbers:
        return None
    if words:
        # A few words among many numbers stand for readings that failed; otherwise the numbers are names.
        if len(numbers) < max(_FEW_CODES, 4 * len(words)):
            return None
        count = sum(counts[word] for word in words)
        notes.append(
            f"In {name!r}, cells that are no number count as empty: {count:,}, such as {words[0]!r}."
        )
    return np.array([numbers.get(cell, np.nan) for cell in cells])


def _are_codes(values: Floats) -> bool:
    """Whether a few whole numbers name states (1 to 5, or 404 and 503) or measure something (0, 12, 900)."""
    filled = values[~np.isnan(values)]
    # Nothing but zeros is a counter that never moved.
    if not filled.any() or len(np.unique(filled[:1000])) > _FEW_CODES:
        return False
    distinct = np.unique(filled)
    if len(distinct) > _FEW_CODES or not np.isfinite(distinct).all() or (distinct % 1).any():
        return False
    # A count tails off, and a later case may well go higher.
    if distinct[0] == 0 and len(distinct) > 3 and np.mean(filled >= distinct[-2]) < _TAIL:
        return False
    dense = distinct[-1] - distinct[0] < 1.5 * len(distinct)
    return bool(dense or (distinct[0] > 0 and len(filled) >= 5 * len(distinct)))


def _categories(name: str, cells: Sequence[str], notes: list[str]) -> Categories:
    """States in the order of the file. Spellings of one state merge under the commonest."""
    counts = Counter(cells)
    regional = not _REGIONS.isdisjoint(counts)  # so that NA is North America
    filled = [cell for cell in counts if not is_missing(cell) or (regional and cell == "NA")]
    spellings: dict[str, list[str]] = {}
    for cell in filled:
        key = re.sub(r"^(-?\d+)[.,]0+$", r"\1", caseless(cell))
        spellings.setdefault(key, []).append(cell)
    codes = {cell: code for code, group in enumerate(spellings.values()) for cell in group}
    if merged := next((group for group in spellings.values() if len(group) > 1), None):
        notes.append(f"In {name!r}, spellings such as {merged[0]!r} and {merged[1]!r} count as one state.")
    states = tuple(max(group, key=counts.__getitem__) for group in spellings.values())
    return Categories(name, states, np.array([codes.get(cell, -1) for cell in cells], dtype=np.int64))
