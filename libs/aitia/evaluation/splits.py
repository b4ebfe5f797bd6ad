"""Folds, the dealing of rows to agents, and the findings hidden in each test case.

All of it follows from hashes of the table's name, so any program can make the same splits.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from hashlib import sha256

import numpy as np

from aitia import tables
from aitia.arrays import Bools, Ints
from aitia.errors import InputError, unknown
from aitia.files import FilePath
from aitia.learning.cases import Amounts, Cases, Column
from aitia.learning.holding import originals

FOLDS = 10
_FEW_COPIES = 0.02
# Nothing hidden; 25% or 50% of the findings at random; the first 25% or 50% of the columns.
CONDITIONS = ("0", "R25", "R50", "F25", "F50")


@dataclass(frozen=True, eq=False)
class Splits:
    """Each array has an entry per case; the masks have a column per finding, True where it is hidden."""

    rank: Ints
    fold: Ints
    pattern_fold: Ints
    hide25: Bools
    hide50: Bools
    first_hidden: tuple[int, int]  # how many columns F25 and F50 hide

    def hidden(self, condition: str) -> Bools:
        if condition not in CONDITIONS:
            raise unknown("condition", condition, CONDITIONS)
        if condition.startswith("R"):
            return self.hide25 if condition == "R25" else self.hide50
        count = 0 if condition == "0" else self.first_hidden[condition == "F50"]
        return np.broadcast_to(np.arange(self.hide25.shape[1]) < count, self.hide25.shape)

    def divide(self, fold: int, by_pattern: bool) -> tuple[Ints, Ints]:
        """The training rows in the order of their rank, and the test rows."""
        tested = (self.pattern_fold if by_pattern else self.fold) == fold
        by_rank = np.argsort(self.rank, kind="stable")
        return by_rank[~tested[by_rank]], np.flatnonzero(tested)


def make_splits(cases: Cases, name: str) -> Splits:
    """Folds with each cause evenly spread, and masks in which R25 hides a part of what R50 does."""
    width = len(cases.columns)
    keys = [(cases.cause.states[code], _hash(f"{name}:{row}")) for row, code in enumerate(cases.cause.codes)]
    rank = _ranks(keys)
    turns = np.empty((len(cases), width), np.int16)
    for row in range(len(cases)):
        turns[row] = _ranks([_hash(f"{name}:{row}:{column}") for column in range(width)])
    quarter, half = _shares(width)
    return Splits(rank, rank % FOLDS, pattern_folds(cases), turns < quarter, turns < half, (quarter, half))


def _hash(text: str) -> bytes:
    return sha256(text.encode()).digest()


def _ranks(keys: Sequence[bytes] | Sequence[tuple[str, bytes]]) -> Ints:
    return np.argsort(sorted(range(len(keys)), key=keys.__getitem__))


def _shares(width: int) -> tuple[int, int]:
    return (width + 2) // 4, (width + 1) // 2


def _patterns(cases: Cases) -> list[tuple[str, ...]]:
    return list(zip(*map(_marks, cases.columns), strict=True))


def _marks(column: Column) -> list[str]:
    """What makes cases alike. Of an amount that can be zero, only whether it is zero counts."""
    cells = column.cells()
    if isinstance(column, Amounts) and (column.values == 0).any():
        return [cell and ("1" if value else "0") for cell, value in zip(cells, column.values, strict=True)]
    return cells


def has_repeats(cases: Cases) -> bool:
    """Whether random folds would flatter: most cases repeat a pattern, or some are outright copies."""
    copies = np.mean(originals(cases) != np.arange(len(cases)))
    return bool(copies > _FEW_COPIES or len(set(_patterns(cases))) < len(cases) / 2)


def pattern_folds(cases: Cases) -> Ints:
    """Folds that keep alike cases together: each pattern, commonest first, joins the smallest fold."""
    patterns = _patterns(cases)
    sizes = Counter(patterns)
    folds, filled = {}, [0] * FOLDS
    for pattern in sorted(sizes, key=lambda pattern: (-sizes[pattern], _hash("".join(pattern)))):
        folds[pattern] = filled.index(min(filled))
        filled[folds[pattern]] += sizes[pattern]
    return np.array([folds[pattern] for pattern in patterns])


def read_splits(path: FilePath, cases: Cases) -> Splits:
    """A table of `row`, `rank`, `fold`, `hide25`, `hide50` and perhaps `pattern_fold`."""
    sheet = tables.read(path, expect=("row", "rank", "fold"))
    rows = _integers(sheet, "row", len(cases))
    if len(np.unique(rows)) != len(cases) or len(rows) != len(cases):
        raise InputError(f"needs one row for each of the {len(cases):,} cases that have a cause", file=path)
    order, width = np.argsort(rows), len(cases.columns)
    given = sheet.find("pattern_fold") is not None
    return Splits(
        _integers(sheet, "rank", len(cases))[order],
        _integers(sheet, "fold", FOLDS)[order],
        _integers(sheet, "pattern_fold", FOLDS)[order] if given else pattern_folds(cases),
        _mask(sheet, "hide25", width)[order],
        _mask(sheet, "hide50", width)[order],
        _shares(width),
    )


def _integers(sheet: tables.Sheet, name: str, limit: int) -> Ints:
    for line, (cell,) in sheet.rows(name):
        if not (cell.isdecimal() and len(cell) < 12 and int(cell) < limit):
            reason = f"{name} must be a whole number from 0 to {limit - 1}, not {cell!r}"
            raise InputError(reason, file=sheet.file, line=line)
    return np.array(list(map(int, sheet.column(name))), np.int64)


def _mask(sheet: tables.Sheet, name: str, width: int) -> Bools:
    for line, (cell,) in sheet.rows(name):
        if len(cell) != width or cell.strip("01"):
            reason = f"{name} must have a 0 or 1 for each of the {width} findings (as text, in a spreadsheet)"
            raise InputError(reason, file=sheet.file, line=line)
    marks = np.frombuffer("".join(sheet.column(name)).encode(), np.uint8)
    hidden: Bools = marks.reshape(-1, width) == ord("1")
    return hidden
