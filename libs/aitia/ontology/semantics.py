"""What each kind of axiom says, in three primitive forms; and what would be a counterexample to it."""

from functools import lru_cache
from itertools import combinations, pairwise
from typing import NamedTuple

from aitia.ontology.terms import ANY_VALUE, NOTHING, THING, Term, term

_FRESH = "urn:aitia:fresh#"
_SOME_CLASS = Term("Class", value=_FRESH + "class")
_SOME_DATATYPE = Term("Datatype", value=_FRESH + "datatype")
_SOMEONE = term("ObjectOneOf", Term("NamedIndividual", value=_FRESH + "individual"))


class Meaning(NamedTuple):
    """All empty for the kinds that only the complete reasoner understands, such as keys and rules."""

    inclusions: tuple[tuple[Term, Term], ...] = ()  # subclass, superclass
    disjoint: tuple[Term, ...] = ()
    chains: tuple[tuple[tuple[Term, ...], Term], ...] = ()  # properties in a row, and their superproperty


def inverse(role: Term) -> Term:
    return role.parts[0] if role.kind == "ObjectInverseOf" else term("ObjectInverseOf", role)


def side_of(role: Term) -> str:
    """The start of the kinds of term that take this property."""
    return "Data" if role.kind == "DataProperty" else "Object"


def _some(role: Term, filler: Term) -> Term:
    return term(f"{side_of(role)}SomeValuesFrom", role, filler)


def _only(role: Term, filler: Term) -> Term:
    return term(f"{side_of(role)}AllValuesFrom", role, filler)


def _one(individual: Term) -> Term:
    return term("ObjectOneOf", individual)


def _not(concept: Term) -> Term:
    return term("DataComplementOf" if concept.kind == "Datatype" else "ObjectComplementOf", concept)


def _both(first: Term, second: Term) -> Term:
    return first if first == second else term("ObjectIntersectionOf", first, second)


def _both_ways(members: tuple[Term, ...]) -> tuple[tuple[Term, Term], ...]:
    return tuple(pair for a, b in pairwise(members) for pair in ((a, b), (b, a)))


def _inclusion(kind: str, parts: tuple[Term, ...]) -> tuple[Term, Term] | None:
    first = parts[0]
    match kind:
        case "SubClassOf":
            return first, parts[1]
        case "ClassAssertion":
            return _one(parts[1]), first
        case "ObjectPropertyAssertion" | "DataPropertyAssertion":
            return _one(parts[1]), term(f"{side_of(first)}HasValue", first, parts[2])
        case "NegativeObjectPropertyAssertion" | "NegativeDataPropertyAssertion":
            return _one(parts[1]), _not(term(f"{side_of(first)}HasValue", first, parts[2]))
        case "ObjectPropertyDomain":
            return _some(first, THING), parts[1]
        case "DataPropertyDomain":
            return _some(first, ANY_VALUE), parts[1]
        case "ObjectPropertyRange" | "DataPropertyRange":
            return THING, _only(first, parts[1])
        case "FunctionalObjectProperty" | "FunctionalDataProperty":
            return THING, term(f"{side_of(first)}MaxCardinality", first, value="1")
        case "InverseFunctionalObjectProperty":
            return THING, term("ObjectMaxCardinality", inverse(first), value="1")
        case "ReflexiveObjectProperty":
            return THING, term("ObjectHasSelf", first)
        case "IrreflexiveObjectProperty":
            return term("ObjectHasSelf", first), NOTHING
    return None


@lru_cache(maxsize=100_000)
def meaning(axiom: Term) -> Meaning:
    parts = axiom.parts
    if pair := _inclusion(axiom.kind, parts):
        return Meaning((pair,))
    match axiom.kind:
        case "EquivalentClasses":
            return Meaning(_both_ways(parts))
        case "SameIndividual":
            return Meaning(_both_ways(tuple(map(_one, parts))))
        case "DisjointClasses":
            return Meaning(disjoint=parts)
        case "DifferentIndividuals":
            return Meaning(disjoint=tuple(map(_one, parts)))
        case "DisjointUnion":
            return Meaning(_both_ways((parts[0], term("ObjectUnionOf", *parts[1:]))), parts[1:])
        case "SubObjectPropertyOf" | "SubDataPropertyOf":
            chain = parts[0].parts if parts[0].kind == "ObjectPropertyChain" else parts[:1]
            return Meaning(chains=((chain, parts[1]),))
        case "EquivalentObjectProperties" | "EquivalentDataProperties":
            return Meaning(chains=tuple(((a,), b) for a, b in _both_ways(parts)))
        case "InverseObjectProperties":
            return Meaning(chains=tuple(((a,), b) for a, b in _both_ways((parts[0], inverse(parts[-1])))))
        case "SymmetricObjectProperty":
            return Meaning(chains=((parts, inverse(parts[0])),))
        case "TransitiveObjectProperty":
            return Meaning(chains=((parts * 2, parts[0]),))
    return Meaning()


def counterexamples(axiom: Term) -> list[Term] | None:
    """Classes that are all unsatisfiable exactly when `axiom` follows; None if there are no such classes."""
    if axiom.kind == "AsymmetricObjectProperty":
        return [_both(_SOMEONE, _some(axiom.parts[0], _some(axiom.parts[0], _SOMEONE)))]
    if axiom.kind == "DisjointObjectProperties":
        return [_both(_some(a, _SOMEONE), _some(b, _SOMEONE)) for a, b in combinations(axiom.parts, 2)]
    said = meaning(axiom)
    found = [_both(sub, _not(sup)) for sub, sup in said.inclusions]
    found += [_both(a, b) for a, b in combinations(said.disjoint, 2)]
    for chain, role in said.chains:
        reached = mark = _SOME_DATATYPE if role.kind == "DataProperty" else _SOME_CLASS
        for step in reversed(chain):
            reached = _some(step, reached)
        found.append(_both(reached, _only(role, _not(mark))))
    return found or None
