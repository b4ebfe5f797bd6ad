"""Axioms that a user types, in the Manchester syntax in which they are shown."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence

from aitia.errors import InputError, TooLarge, unknown
from aitia.ontology.manchester import BOUNDS, FACETS, Names
from aitia.ontology.semantics import side_of
from aitia.ontology.terms import ANY_VALUE, PROPERTIES, RDF, STRING, XSD, Term, term

MAX_TOKENS = 200  # which also bounds the nesting

_TOKEN = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|<[^\s<>=]+>|\^\^|[<>]=?|[^\s()\[\]{},^"<>]+|\S""")
_NUMBER = re.compile(r"[+-]?[0-9]+(\.[0-9]+)?")
_TRAITS = (
    "Functional",
    "InverseFunctional",
    "Transitive",
    "Symmetric",
    "Asymmetric",
    "Reflexive",
    "Irreflexive",
)
_BETWEEN_CLASSES = {
    "subclassof": "SubClassOf",
    "equivalentto": "EquivalentClasses",
    "disjointwith": "DisjointClasses",
}
_BETWEEN_PROPERTIES = {
    "subpropertyof": "Sub{}PropertyOf",
    "equivalentto": "Equivalent{}Properties",
    "disjointwith": "Disjoint{}Properties",
    "inverseof": "InverseObjectProperties",
}
_BETWEEN_INDIVIDUALS = {"sameas": "SameIndividual", "differentfrom": "DifferentIndividuals"}


def parse_axioms(texts: Iterable[str], names: Names) -> tuple[Term, ...]:
    return tuple(_Phrase(text, names.spellings).axiom() for text in texts)


class _Phrase:
    def __init__(self, text: str, names: Mapping[str, Sequence[Term]]):
        self._text, self._names = text, names
        self._tokens = _TOKEN.findall(text)[::-1]
        if len(self._tokens) > MAX_TOKENS:
            raise TooLarge(f"an axiom has more than the limit of {MAX_TOKENS} words and brackets")

    def axiom(self) -> Term:
        found = self._statement()
        if self._tokens:
            raise self._expected("the end")
        return found

    def _statement(self) -> Term:
        for trait in _TRAITS:
            if self._peek().endswith(":") and self._take(trait.lower()):
                role = self._role("" if trait == "Functional" else "Object")
                return term(f"{trait}{side_of(role)}Property", role)
        if self._next_is("NamedIndividual") and not self._next_is("Class"):
            return self._fact(self._entity("NamedIndividual"))
        if self._at_role():
            before = self._tokens.copy()
            if about_role := self._about_role(self._role()):
                return about_role
            self._tokens = before
        left = self._expression("Object")
        if not (word := self._take(*_BETWEEN_CLASSES)):
            raise self._expected("SubClassOf, EquivalentTo or DisjointWith")
        return term(_BETWEEN_CLASSES[word], left, self._expression("Object"))

    def _fact(self, subject: Term) -> Term:
        if self._take("type", "types"):
            return term("ClassAssertion", self._expression("Object"), subject)
        if word := self._take(*_BETWEEN_INDIVIDUALS):
            return term(_BETWEEN_INDIVIDUALS[word], subject, self._entity("NamedIndividual"))
        role = self._role()
        return term(f"{side_of(role)}PropertyAssertion", role, subject, self._value(side_of(role)))

    def _about_role(self, role: Term) -> Term | None:
        side = side_of(role)
        if self._take("domain"):
            return term(f"{side}PropertyDomain", role, self._expression("Object"))
        if self._take("range"):
            return term(f"{side}PropertyRange", role, self._expression(side))
        chain = (
            self._series(lambda: self._role("Object"), "o") if side == "Object" and self._take("o") else []
        )
        word = self._take(*(["subpropertyof"] if chain else _BETWEEN_PROPERTIES))
        if not word or (word, side) == ("inverseof", "Data"):
            return None
        left = term("ObjectPropertyChain", role, *chain) if chain else role
        return term(_BETWEEN_PROPERTIES[word].format(side), left, self._role(side))

    def _expression(self, side: str) -> Term:
        def joined(form: str, word: str, operand: Callable[[], Term]) -> Term:
            parts = set(self._series(operand, word))
            return term(side + form, *parts) if len(parts) > 1 else parts.pop()

        return joined("UnionOf", "or", lambda: joined("IntersectionOf", "and", lambda: self._primary(side)))

    def _primary(self, side: str) -> Term:
        if self._take("not"):
            return term(f"{side}ComplementOf", self._primary(side))
        if self._take("("):
            return self._closed(self._expression(side), ")")
        if self._take("{"):
            return self._closed(term(f"{side}OneOf", *self._series(lambda: self._value(side), ",")), "}")
        if side == "Data":
            datatype = self._datatype()
            if self._take("["):
                return self._closed(
                    term("DatatypeRestriction", datatype, *self._series(self._facet, ",")), "]"
                )
            return datatype
        return self._restriction(self._role()) if self._at_role() else self._entity("Class")

    def _restriction(self, role: Term) -> Term:
        side = side_of(role)
        if word := self._take("some", "only"):
            return term(f"{side}{'Some' if word == 'some' else 'All'}ValuesFrom", role, self._primary(side))
        if self._take("value"):
            return term(f"{side}HasValue", role, self._value(side))
        if side == "Object" and self._take("self"):
            return term("ObjectHasSelf", role)
        for form, bound in BOUNDS.items():
            if self._take(bound):
                if not re.fullmatch("[0-9]{1,9}", self._peek()):
                    raise self._expected("a number")
                number = str(int(self._tokens.pop()))
                bare = self._peek().lower().rstrip(":") in ("", ")", "and", "or", *_BETWEEN_CLASSES)
                return term(side + form, role, *([] if bare else [self._primary(side)]), value=number)
        raise self._expected("some, only, value, min, max, exactly or Self")

    def _facet(self) -> Term:
        signs = {sign: name for name, sign in FACETS.items()}
        word = self._tokens.pop() if self._tokens else ""
        return term("FacetRestriction", self._value("Data"), value=XSD + signs.get(word, word))

    def _value(self, side: str) -> Term:
        if side == "Object":
            return self._entity("NamedIndividual")
        token = self._peek()
        if token in ("true", "false") or _NUMBER.fullmatch(token):
            name = "boolean" if token.isalpha() else "decimal" if "." in token else "integer"
            return Term("Literal", (Term("Datatype", value=XSD + name),), self._tokens.pop())
        if len(token) < 2 or token[0] != '"':
            raise self._expected("a value")
        text = re.sub(
            r"\\(.)", lambda escape: {"n": "\n", "t": "\t"}.get(escape[1], escape[1]), self._tokens.pop()
        )
        if self._peek().startswith("@"):
            return Term("Literal", (Term("Language", value=self._tokens.pop()[1:]),), text[1:-1])
        return Term("Literal", (self._datatype() if self._take("^^") else STRING,), text[1:-1])

    def _datatype(self) -> Term:
        prefix, _, name = self._peek().partition(":")
        if prefix not in ("xsd", "rdf", "rdfs") or self._next_is("Datatype"):
            return self._entity("Datatype")
        self._tokens.pop()
        return (
            ANY_VALUE
            if prefix == "rdfs"
            else Term("Datatype", value=(XSD if prefix == "xsd" else RDF) + name)
        )

    def _role(self, side: str = "") -> Term:
        if side != "Data" and self._take("inverse"):
            role = self._closed(self._entity("ObjectProperty"), ")") if self._take("(") else None
            return term("ObjectInverseOf", role or self._entity("ObjectProperty"))
        return self._entity(*([f"{side}Property"] if side else sorted(PROPERTIES)))

    def _entity(self, *kinds: str) -> Term:
        what = " or ".join(re.sub("(?<=.)(?=[A-Z])", " ", kind).lower() for kind in kinds)
        if not self._tokens:
            raise self._expected(f"a name ({what})")
        name = self._tokens.pop()
        found = [entity for entity in self._names.get(name, ()) if entity.kind in kinds]
        if len(found) > 1:
            raise InputError(f"{name} could be {' or '.join(f'<{entity.value}>' for entity in found)}")
        if not found:
            alike = (text for text, entities in self._names.items() if any(e.kind in kinds for e in entities))
            raise unknown(what, name, (text for text in alike if text[0] != "<"))
        return found[0]

    def _series(self, item: Callable[[], Term], separator: str) -> list[Term]:
        items = [item()]
        while self._take(separator):
            items.append(item())
        return items

    def _closed(self, inner: Term, bracket: str) -> Term:
        if not self._take(bracket):
            raise self._expected(bracket)
        return inner

    def _at_role(self) -> bool:
        return self._peek().lower() == "inverse" or self._next_is(*PROPERTIES)

    def _next_is(self, *kinds: str) -> bool:
        return any(entity.kind in kinds for entity in self._names.get(self._peek(), ()))

    def _peek(self) -> str:
        return str(self._tokens[-1]) if self._tokens else ""

    def _take(self, *words: str) -> str:
        """The next token if it is one of the keywords, in any case and with or without a colon."""
        word = self._peek().lower().removesuffix(":")
        return self._tokens.pop() and word if word in words else ""

    def _expected(self, what: str) -> InputError:
        return InputError(f"expected {what} at {self._peek() or 'the end'!r} in {self._text!r:.200}")
