"""Axioms as people read them: Manchester syntax, with labels for names."""

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property

from aitia.ontology.problem import Problem
from aitia.ontology.terms import ANY_VALUE, NOTHING, RDFS, STRING, THING, XSD, Term, split_iri
from aitia.prose import printable

_LABELS = (RDFS + "label", "http://www.w3.org/2004/02/skos/core#prefLabel")
_WORD = re.compile(r"[^\W\d][\w.:+-]*")
_INFIX = {
    "SubClassOf": "SubClassOf",
    "SubPropertyOf": "SubPropertyOf",
    "EquivalentClasses": "EquivalentTo",
    "EquivalentProperties": "EquivalentTo",
    "typeDefinition": "EquivalentTo",
    "DisjointClasses": "DisjointWith",
    "DisjointProperties": "DisjointWith",
    "InverseProperties": "InverseOf",
    "PropertyDomain": "Domain",
    "PropertyRange": "Range",
    "SameIndividual": "SameAs",
    "DifferentIndividuals": "DifferentFrom",
}
_OPERATORS = {
    "IntersectionOf": "and",
    "UnionOf": "or",
    "PropertyChain": "o",
    "SomeValuesFrom": "some",
    "AllValuesFrom": "only",
    "HasValue": "value",
}
_PREFIXES = {"ComplementOf": "not", "InverseOf": "inverse"}
BOUNDS = {"MinCardinality": "min", "MaxCardinality": "max", "ExactCardinality": "exactly"}
FACETS = {"minInclusive": ">=", "minExclusive": ">", "maxInclusive": "<=", "maxExclusive": "<"}
_KEYWORDS = {*_INFIX.values(), *_OPERATORS.values(), *_PREFIXES.values(), *BOUNDS.values(), "Type", "Self"}


class Names:
    """A distinct name for each entity: its label or local name, with a prefix where two would be alike."""

    def __init__(self, problem: Problem):
        self._entities = list(dict.fromkeys([*problem.entities(), THING, NOTHING]))
        labels = _labels(problem.statements)
        alike: dict[str, list[str]] = defaultdict(list)
        for iri in dict.fromkeys(e.value for e in self._entities if e.kind != "Datatype"):
            alike[labels.get(iri) or split_iri(iri)[1]].append(iri)
        self._names: dict[str, str] = {}
        for name, iris in alike.items():
            spelled = [name] if len(iris) == 1 else [f"{_prefix(iri)}:{name}" for iri in iris]
            distinct = len(set(spelled)) == len(iris)
            for iri, text in zip(iris, spelled, strict=True):
                self._names[iri] = _quote(text) if distinct else f"<{printable(iri)}>"

    @cached_property
    def spellings(self) -> dict[str, list[Term]]:
        """Every way to type a name: as it is shown, by its local name with or without prefix, and by IRI."""
        found: dict[str, list[Term]] = defaultdict(list)
        for entity in self._entities:
            local = split_iri(entity.value)[1]
            for text in {_quote(local), _quote(f"{_prefix(entity.value)}:{local}"), f"<{entity.value}>"}:
                found[text].append(entity)
        shown: dict[str, list[Term]] = defaultdict(list)
        for entity in self._entities:
            shown[self.text(entity)].append(entity)
        return found | shown

    def text(self, node: Term) -> str:
        if node.kind == "Literal":
            return self._literal(node)
        if node.kind == "Datatype" and node.value.startswith("http://www.w3.org/"):
            prefix = "xsd" if node.value.startswith(XSD) else "rdfs" if node == ANY_VALUE else "rdf"
            return f"{prefix}:{printable(split_iri(node.value)[1])}"
        if not node.parts:
            mark = {"AnonymousIndividual": "_:", "Variable": "?"}.get(node.kind, "")
            return mark + (self._names.get(node.value) or _quote(split_iri(node.value)[1]))
        form = node.kind.replace("Object", "").replace("Data", "")
        return self._expression(form, node) or self._axiom(form, [self.text(part) for part in node.parts])

    def _literal(self, node: Term) -> str:
        (datatype,) = node.parts
        quoted = '"' + printable(node.value.replace("\\", "\\\\").replace('"', '\\"')) + '"'
        if datatype.kind == "Language":
            return f"{quoted}@{printable(datatype.value)}"
        return quoted if datatype == STRING else f"{quoted}^^{self.text(datatype)}"

    def _operand(self, node: Term) -> str:
        bare = not node.parts or node.kind.endswith(("Literal", "OneOf", "Restriction", "InverseOf"))
        return self.text(node) if bare else f"({self.text(node)})"

    def _expression(self, form: str, node: Term) -> str | None:
        parts = map(self._operand, node.parts)
        if form in _OPERATORS:
            return f" {_OPERATORS[form]} ".join(parts)
        if form in _PREFIXES:
            return f"{_PREFIXES[form]} {next(parts)}"
        if form in BOUNDS:
            return " ".join([next(parts), BOUNDS[form], node.value, *parts])
        match form:
            case "HasSelf":
                return f"{next(parts)} Self"
            case "OneOf":
                return f"{{{', '.join(parts)}}}"
            case "typeRestriction":
                return f"{next(parts)}[{', '.join(parts)}]"
            case "FacetRestriction":
                facet = split_iri(node.value)[1]
                return f"{FACETS.get(facet, facet)} {next(parts)}"
            case "BuiltInAtom":
                return f"{split_iri(node.value)[1]}({', '.join(parts)})"
        return None

    @staticmethod
    def _axiom(form: str, parts: list[str]) -> str:
        if form in _INFIX and len(parts) == 2:
            return f"{parts[0]} {_INFIX[form]} {parts[1]}"
        match form:
            case "ClassAssertion":
                return f"{parts[1]} Type {parts[0]}"
            case "PropertyAssertion":
                return f"{parts[1]} {parts[0]} {parts[2]}"
            case "NegativePropertyAssertion":
                return f"not ({parts[1]} {parts[0]} {parts[2]})"
            case "DisjointUnion" | "HasKey":
                return f"{parts[0]} {form.replace('Union', 'UnionOf')} {', '.join(parts[1:])}"
            case "DLSafeRule":
                return f"Rule: {' -> '.join(parts)}"
            case "Body" | "Head":
                return ", ".join(parts)
            case "ClassAtom" | "PropertyAtom" | "RangeAtom":
                return f"{parts[0]}({', '.join(parts[1:])})"
        return f"{form.removesuffix('Property')}: {', '.join(parts)}"


def _labels(statements: Iterable[Term]) -> dict[str, str]:
    """English or untagged labels. Those in other languages would mix with local names."""
    ranked = []
    for statement in statements:
        if statement.kind == "AnnotationAssertion":
            key, subject, value = statement.parts[-3:]
            if key.value in _LABELS and value.kind == "Literal" and value.value.strip():
                tag = value.parts[0]
                if tag.kind != "Language" or tag.value.lower().partition("-")[0] == "en":
                    ranked.append((_LABELS.index(key.value), " ".join(value.value.split()), subject.value))
    return {iri: label for _, label, iri in sorted(ranked, reverse=True)}


def _prefix(iri: str) -> str:
    return re.split("[/:]", split_iri(iri)[0].rstrip("#/:"))[-1].removesuffix(".owl")


def _quote(name: str) -> str:
    if _WORD.fullmatch(name) and name not in _KEYWORDS:
        return name
    return "'" + printable(name).replace("'", "\\'") + "'"
