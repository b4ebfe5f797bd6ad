"""How one argument bears on another."""

from enum import StrEnum

from aitia.argumentation.evidence import Readings
from aitia.argumentation.messages import Argument
from aitia.argumentation.settings import Settings
from aitia.argumentation.statements import clarifies, similar, update


class Relation(StrEnum):
    DISCOVERY = "discovery"
    CLARIFICATION = "clarification"
    CONTRARINESS = "contrariness"
    SUPPORT = "support"


def relation(new: Argument, old: Argument, known: Readings, settings: Settings) -> Relation:
    """How `new` bears on `old`, whose author had been told the readings in `known`."""
    if _discovers(new, old, known):
        return Relation.DISCOVERY
    if _clarifies(new, old, settings.threshold):
        return Relation.CLARIFICATION
    return Relation.CONTRARINESS if contrary(new, old, settings) else Relation.SUPPORT


def contrary(one: Argument, other: Argument, settings: Settings) -> bool:
    """Whether `one` opposes `other`, by the threshold that its author's record has earned."""
    return any(
        p.variables == q.variables and not similar(p, q, settings.threshold_for(one.author, p))
        for p in one.proposals
        for q in other.proposals
    )


def _discovers(new: Argument, old: Argument, known: Readings) -> bool:
    if set(new.evidence).difference(known, old.evidence):
        return True
    spoken = {v for s in (*old.likelihoods, *old.assumptions, *old.proposals) for v in s.variables}
    return any(not spoken.issuperset(likelihood.variables) for likelihood in new.likelihoods)


def _clarifies(new: Argument, old: Argument, threshold: float) -> bool:
    assumed = {assumption.variables: assumption for assumption in old.assumptions}
    for offer in new.assumptions:
        if offer.variables in assumed and clarifies(offer, assumed[offer.variables], threshold):
            return True
    for likelihood in new.likelihoods:
        if assumption := assumed.get(likelihood.variables):
            revised = update(assumption, likelihood)
            if revised is None or not similar(revised, assumption, threshold):
                return True
    return False
