"""Evidence from the command line and from files. The slower parsers are imported when they are needed."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from typing import Any

from aitia import tables
from aitia.errors import InputError, located, numbered, too_deep
from aitia.files import FilePath, extension
from aitia.formats.findings import Case, Reader, enter
from aitia.formats.tokens import with_line_feeds
from aitia.models import FactorGraph, Finding, Variable
from aitia.models.variables import first_repeat
from aitia.numerals import is_missing, read_numbers

__all__ = ["Case", "parse_findings", "read_evidence"]

_SAMPLE = 50
_LINE = re.compile(r"^[^\S\n]*+([^\s#].*)", re.M)  # neither empty nor a comment
_JSON = re.compile(r'[\s\[]*+\{\s*+["}]')
_YAML = re.compile(r"[-\[{]|.*:(\s|$)")
_VALUE = re.compile(r"\S")


def parse_findings(texts: Iterable[str], model: FactorGraph) -> Case:
    """Findings typed as `VAR=STATE`, `VAR=NUMBER` for a binned variable, or `VAR=0.2,0.8` for likelihoods."""
    reader = Reader(model)
    case: Case = {}
    for text in texts:
        enter(case, *reader.typed(text))
    return case


def read_evidence(
    path: FilePath, model: FactorGraph, note: Callable[[str], None] = lambda remark: None
) -> list[Case]:
    """The cases in a plain or gzipped file, in order. An empty file is one case without findings.

    The file is UAI evidence, YAML or JSON (a mapping, a list of them, or JSON lines), `VAR=STATE` lines, or a
    table with a column per variable. `note` is told of a row that could be read in two ways.
    """
    with located(path):
        text = with_line_feeds(tables.read_text(path, model.positions))
        suffix, reader = extension(path), Reader(model)
        first = _LINE.search(text)
        if first is None:
            return [{}]
        if suffix in (".csv", ".tsv") or suffix.startswith(".xls"):
            return _table(text, reader, note)
        if suffix in (".yaml", ".yml"):
            return _yaml(text, reader)
        if suffix in (".json", ".jsonl", ".ndjson") or _JSON.match(text):
            return _json(text, reader)
        if all(map(str.isdecimal, first[1].partition("#")[0].split())):
            from aitia.formats import uai

            return [dict(case) for case in uai.read_evidence(text, model)]
        if _YAML.match(first[1]) and not reader.splits(first[1]):
            return _yaml(text, reader)
        return [_lines(text, reader)] if "=" in first[1] else _table(text, reader, note)


@contextmanager
def _at(text: str, position: int) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        error.line = text.count("\n", 0, position) + 1
        raise


def _lines(text: str, reader: Reader) -> Case:
    case: Case = {}
    for line in _LINE.finditer(text):
        with _at(text, line.start()):
            enter(case, *reader.typed(line[1].rstrip()))
    return case


def _yaml(text: str, reader: Reader) -> list[Case]:
    from aitia import documents

    document = documents.parse(text)
    return _cases({} if document is None else document, reader)


def _json(text: str, reader: Reader) -> list[Case]:
    """One JSON value or several in a row. Numbers stay as typed, since `1.10` may be a state."""
    from aitia import documents

    documents.check_size(text)
    decoder = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str, object_pairs_hook=_object)
    cases = []
    position = 0
    while value := _VALUE.search(text, position):
        try:
            with _at(text, value.start()):
                document, position = decoder.raw_decode(text, value.start())
                cases += _cases(document, reader)
        except json.JSONDecodeError as error:
            raise InputError(f"not valid JSON: {error.msg}", line=error.lineno) from None
        except RecursionError:
            raise too_deep() from None
    return cases


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping = dict(pairs)
    if len(mapping) < len(pairs):
        raise InputError(f"the key {first_repeat(key for key, _ in pairs)!r} appears twice")
    return mapping


def _cases(document: Any, reader: Reader) -> list[Case]:
    cases = []
    for number, mapping in enumerate(document if isinstance(document, list) else [document], 1):
        with numbered(number if isinstance(document, list) else None):
            if not isinstance(mapping, dict):
                raise InputError("expected a mapping of variables to their findings")
            cases.append(reader.mapped(mapping.items()))
    return cases


def _table(text: str, reader: Reader, note: Callable[[str], None]) -> list[Case]:
    """A case per row."""
    sheet = tables.parse(text, expect=reader.model.positions)
    cases: list[Case] = [{} for _ in range(len(sheet))]
    named = {variable.name for name in sheet.header if (variable := reader.find(name)) is not None}
    absent = [variable for variable in reader.model.variables if variable.name not in named]
    for position, name in enumerate(sheet.header):
        cells = sheet.column(position)
        if named and reader.find(name) is None and _is_remark(name, cells, absent, reader):
            continue
        variable = reader.variable(name)
        findings = _column(sheet, variable, cells, reader)
        for line, case, cell in zip(sheet.lines, cases, cells, strict=True):
            if cell in findings and case.setdefault(variable.name, findings[cell]) != findings[cell]:
                raise InputError(f"two columns give {variable.name!r} different findings", line=line)
    by_line = dict(zip(sheet.lines, cases, strict=True))
    return [by_line.get(line, {}) for line in sorted([*by_line, *sheet.blank_cases(named, note)])]


def _is_remark(name: str, cells: list[str], absent: list[Variable], reader: Reader) -> bool:
    """Whether a column that names no variable is safe to skip, as a ticket number or a comment is.

    It is not if its name, or most of its values, would suit a variable that has no column.
    """
    if get_close_matches(
        name.casefold(), [variable.name.casefold() for variable in absent], n=1, cutoff=0.75
    ):
        return False
    sample = [cell for cell in cells if cell][:_SAMPLE]
    fits = (sum(reader.state(variable, cell) is not None for cell in sample) for variable in absent)
    return not any(2 * count > len(sample) for count in fits)


def _column(sheet: tables.Sheet, variable: Variable, cells: list[str], reader: Reader) -> dict[str, Finding]:
    """The finding for each spelling in a column, but for those that mean "not observed"."""
    spellings = [cell for cell in dict.fromkeys(cells) if cell in variable.states or not is_missing(cell)]
    unnamed = [cell for cell in spellings if cell not in variable.states]
    amounts = {} if variable.cuts is None else read_numbers(unnamed, sheet.delimiter == ";")
    findings: dict[str, Finding] = {}
    for cell in spellings:
        try:
            findings[cell] = reader.finding(variable, str(amounts.get(cell, cell)))
        except InputError as error:
            error.line = sheet.lines[cells.index(cell)]
            raise
    return findings
