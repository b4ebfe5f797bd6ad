"""Alignments in the OAEI format and in SSSOM. Reading and writing them needs no reasoner."""

import csv
import io
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Literal
from xml.sax.saxutils import escape, quoteattr

import msgspec

from aitia import documents, files, tables
from aitia.errors import InputError, located
from aitia.markup import screened_tree
from aitia.ontology.sources import Source, is_xml
from aitia.ontology.terms import OWL, RDF, RDFS, XSD, Term, split_iri, term
from aitia.prose import inert

Format = Literal["oaei", "sssom"]

_SKOS = "http://www.w3.org/2004/02/skos/core#"
_BUILT_IN = {"owl": OWL, "rdf": RDF, "rdfs": RDFS, "skos": _SKOS, "xsd": XSD}
_PREDICATES = {
    _SKOS + "exactMatch": "=",
    _SKOS + "broadMatch": "<",
    _SKOS + "narrowMatch": ">",
    OWL + "equivalentClass": "=",
    OWL + "equivalentProperty": "=",
    OWL + "sameAs": "=",
    RDFS + "subClassOf": "<",
    RDFS + "subPropertyOf": "<",
    OWL + "disjointWith": "%",
}
_WRITTEN = {relation: iri for iri, relation in reversed(_PREDICATES.items())}
_SPELLED = {"equivalence": "=", "equivalencerelation": "=", "subsumedrelation": "<", "subsumerelation": ">"}
_AXIOMS = {
    "Class": {"=": "EquivalentClasses", "<": "SubClassOf", "%": "DisjointClasses"},
    "ObjectProperty": {"=": "EquivalentObjectProperties", "<": "SubObjectPropertyOf"},
    "DataProperty": {"=": "EquivalentDataProperties", "<": "SubDataPropertyOf"},
    "NamedIndividual": {"=": "SameIndividual", "%": "DifferentIndividuals"},
}
_COLUMNS = ("subject_id", "predicate_id", "object_id")
_HEADER = re.compile(r'((?>(?:[ \t,;]*+|"?#[^\r\n]*+)(?:\r\n?|\n))*+)')


class Correspondence(msgspec.Struct, frozen=True, array_like=True):
    first: str
    second: str
    relation: str = "="  # or <, >, % for disjoint, or something with no logical meaning
    confidence: float = 1.0
    columns: tuple[tuple[str, str], ...] = ()  # the other cells of an SSSOM row, kept for export

    def axiom(self, kinds: Mapping[str, Collection[str]]) -> Term | None:
        """None unless both ends are known entities of one kind. `kinds` lists those of each IRI."""
        ends = (self.second, self.first) if self.relation == ">" else (self.first, self.second)
        # Some matchers equate a class with itself, which OWL can say only as an inclusion.
        itself = self.relation == "=" and self.first == self.second
        relation = "<" if self.relation == ">" or itself else self.relation
        for kind, axioms in _AXIOMS.items():
            if relation in axioms and all(kind in kinds.get(end, ()) for end in ends):
                return term(axioms[relation], *(Term(kind, value=end) for end in ends))
        return None


def parse(source: Source) -> list[Correspondence]:
    """Of a correspondence that is repeated, the first counts."""
    with located(source.name):
        cells: dict[object, Correspondence] = {}
        for cell in (_oaei if is_xml(source.data) else _sssom)(source.data):
            cells.setdefault((cell.first, cell.second, cell.relation, cell.columns), cell)
        return list(cells.values())


def _local(tag: str) -> str:
    """Tools disagree on the namespace of the format, even on its last character."""
    return tag.rpartition("}")[2].rpartition(" ")[2]


def _oaei(data: bytes) -> Iterator[Correspondence]:
    lines: list[int] = []
    root = screened_tree(data, lambda tag, line: lines.append(line))
    if not any(_local(element.tag) == "Alignment" for element in root.iter()):
        raise InputError("not an alignment: it has no <Alignment> element")
    for cell, line in zip(root.iter(), lines, strict=True):
        if _local(cell.tag) != "Cell":
            continue
        fields = {
            _local(child.tag): (child.get(f"{{{RDF}}}resource") or child.text or "").strip() for child in cell
        }
        if not (fields.get("entity1") and fields.get("entity2")):
            raise InputError("this <Cell> lacks the IRI of entity1 or entity2", line=line)
        relation = fields.get("relation") or "="
        relation = _SPELLED.get(relation.rpartition(".")[2].lower(), relation)
        confidence = _confidence(fields.get("measure", ""), line)
        yield Correspondence(fields["entity1"], fields["entity2"], relation, confidence)


def _confidence(text: str, line: int) -> float:
    try:
        # A decimal comma is not ambiguous below 1.
        value = float(text.removesuffix("%").replace(",", ".") or 1) / (100 if text.endswith("%") else 1)
    except ValueError:
        value = -1
    if not 0 <= value <= 1 + 1e-6:
        raise InputError(f"the confidence {text!r} is not a number from 0 to 1", line=line)
    return min(value, 1)


def _sssom(data: bytes) -> Iterator[Correspondence]:
    text = tables.only(tables.texts(data), _COLUMNS)
    preamble = _HEADER.split(text, 1)[1]
    header = preamble.splitlines()
    # A spreadsheet pads the lines of the header with separators, and may quote them.
    rows = (row.rstrip("\t,; ") for row in header)
    bare = (row[1:-1].replace('""', '"') if row.startswith('"') else row for row in rows)
    metadata = documents.parse("\n".join(row[1:] for row in bare))
    declared = metadata.get("curie_map") if isinstance(metadata, dict) else None
    prefixes = _BUILT_IN | (declared if isinstance(declared, dict) else {})
    sheet = tables.parse("\n" * len(header) + text[len(preamble) :], expect=_COLUMNS, verbatim=True)
    places = [sheet.position(name) for name in _COLUMNS]
    score, modifier = sheet.find("confidence"), sheet.find("predicate_modifier")
    others = [place for place in range(len(sheet.header)) if place not in (*places, score)]
    cells = zip(*(sheet.column(place) for place in range(len(sheet.header))), strict=True)
    for line, row in zip(sheet.lines, cells, strict=True):
        first, predicate, second = (_expand(row[place], prefixes, line) for place in places)
        denied = modifier is not None and row[modifier].lower() == "not"
        relation = predicate if denied else _PREDICATES.get(predicate, predicate)
        confidence = _confidence("" if score is None else row[score], line)
        kept = tuple((sheet.header[place], row[place]) for place in others)
        yield Correspondence(first, second, relation, confidence, kept)


def _expand(name: str, prefixes: Mapping[str, object], line: int) -> str:
    prefix, colon, rest = name.partition(":")
    if colon and prefix in prefixes:
        return f"{prefixes[prefix]}{rest}"
    if colon and (prefix in ("urn", "sssom") or rest.startswith("//")):
        return name
    raise InputError(f"{name!r} is neither an IRI nor has a prefix from the curie_map", line=line)


def format_for(path: files.FilePath) -> Format:
    return "sssom" if files.extension(path) == ".tsv" else "oaei"


def dumps(correspondences: Sequence[Correspondence], format: Format) -> bytes:
    return (_sssom_text if format == "sssom" else _oaei_text)(correspondences).encode()


def _oaei_text(correspondences: Sequence[Correspondence]) -> str:
    cells = "".join(
        f"<map><Cell>\n  <entity1 rdf:resource={quoteattr(c.first)}/>\n"
        f"  <entity2 rdf:resource={quoteattr(c.second)}/>\n  <relation>{escape(c.relation)}</relation>\n"
        f'  <measure rdf:datatype="{XSD}float">{c.confidence}</measure>\n</Cell></map>\n'
        for c in correspondences
    )
    return (
        '<?xml version="1.0" encoding="utf-8"?>\n'
        f'<rdf:RDF xmlns="http://knowledgeweb.semanticweb.org/heterogeneity/alignment#" xmlns:rdf="{RDF}">\n'
        f"<Alignment>\n<xml>yes</xml>\n<level>0</level>\n<type>**</type>\n{cells}</Alignment>\n</rdf:RDF>\n"
    )


def _sssom_text(correspondences: Sequence[Correspondence]) -> str:
    prefixes = {iri: prefix for prefix, iri in _BUILT_IN.items()}

    def curie(iri: str) -> str:
        namespace = split_iri(iri)[0]
        prefix = prefixes.setdefault(namespace, f"ns{len(prefixes) - len(_BUILT_IN) + 1}")
        return f"{prefix}:{iri.removeprefix(namespace)}"

    rows = []
    for c in correspondences:
        names = (c.first, _WRITTEN.get(c.relation, c.relation), c.second)
        row = dict(zip(_COLUMNS, map(curie, names), strict=True))
        row |= {"mapping_justification": "semapv:UnspecifiedMatching", "confidence": str(c.confidence)}
        rows.append(row | {inert(key): inert(cell) for key, cell in c.columns})
    out = io.StringIO()
    out.write("#curie_map:\n")
    out.writelines(f"#  {p}: {msgspec.json.encode(iri).decode()}\n" for iri, p in prefixes.items())
    header = dict.fromkeys([*_COLUMNS, *(key for row in rows for key in row)])
    writer = csv.DictWriter(out, list(header), delimiter="\t", lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    return out.getvalue()


def renaming(correspondences: Iterable[Correspondence]) -> dict[str, str]:
    """Variable name -> the name that all agents use for it, from the equivalences of an accepted alignment.

    A variable's name is the local name of its IRI. Names that are linked, directly or through others, all
    take the one that their chain of correspondences ends in.
    """
    target: dict[str, str] = {}

    def final(name: str) -> str:
        path = []
        while name in target:
            path.append(name)
            name = target[name]
        target.update(dict.fromkeys(path, name))
        return name

    members: dict[str, dict[str, None]] = {}
    for c in correspondences:
        if c.relation == "=":
            first, second = (final(split_iri(iri)[1]) for iri in (c.first, c.second))
            if first != second:
                target[first] = second
            # Two names of one vocabulary may be equated outright, but not by way of another vocabulary.
            ends = dict(map(split_iri, (c.first, c.second)))
            for namespace, name in ends.items() if len(ends) == 2 else ():
                members.setdefault(namespace, {})[name] = None
    for namespace, names in members.items():
        taken: dict[str, str] = {}
        for name in names:
            if (other := taken.setdefault(final(name), name)) != name:
                raise InputError(f"the alignment gives {other!r} and {name!r} of {namespace} one name")
    return {name: final(name) for name in list(target)}
