"""Tables for spreadsheets."""

import csv
import io
from collections.abc import Iterable

from aitia.prose import inert

CSV = "text/csv; charset=utf-8"


def rows(table: Iterable[Iterable[object]]) -> bytes:
    output = io.StringIO()
    csv.writer(output).writerows([inert(c) if isinstance(c, str) else c for c in row] for row in table)
    return output.getvalue().encode()
