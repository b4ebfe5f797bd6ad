"""Which test to make next on an incident."""

from collections import defaultdict
from collections.abc import Collection, Sequence

import numpy as np

from aitia.arrays import Floats
from aitia.fragments.checks import Check
from aitia.incidents.shortlist import CONTENDER, Shortlist
from aitia.sensitivity.briefs import Advice
from aitia.topology.resources import label_of

_WORTHWHILE = 0.01  # bits that a test must give
_PRICE = 0.002  # and for each unit of its cost
_QUICK = 2  # the most that a test may cost which only confirms
_AS_GOOD = 0.001  # a difference in the chance of ending with the right cause
_DECISIVE = 0.5  # of the best test's bits; a cheaper test that gives less would only put that one off


def advise(shortlist: Shortlist, made: Collection[Check]) -> Advice | None:
    """Among the tests that best settle which candidate is right, the one with most bits for its cost."""
    chances, tests = shortlist.chances, shortlist.checks.tests
    pairs = list(zip(shortlist.candidates, chances.tolist(), strict=True))
    offered = {check for candidate, chance in pairs if chance > CONTENDER for check in candidate.shows}
    worth: dict[tuple[str, tuple[int, ...]], tuple[float, Check]] = {}
    suspicion: dict[str, float] = defaultdict(float)
    for candidate, chance in pairs:
        suspicion[candidate.cause.resource_id] += chance
    # The first of equal tests wins. One on a suspect itself relies least on the inventory being right.
    for check in sorted(offered.difference(made), key=lambda check: (-suspicion[check.resource], check)):
        # Of tests that tell the same candidates apart, such as on each link of a duct, one will do.
        split = check.test, tuple([candidate.shows.get(check, -1) for candidate in shortlist.candidates])
        if split not in worth or not worth[split][0] > 1e-9:
            table = shortlist.readings(check)
            worth[split] = float(chances @ (table * np.log2(table / (chances @ table))).sum(axis=1)), check
    costed = [(bits, tests[check.test].cost, check) for bits, check in worth.values()]
    good = [(bits, cost, check) for bits, cost, check in costed if bits >= max(_WORTHWHILE, _PRICE * cost)]
    if len(good) > 1:
        prospects = _prospects(shortlist, [check for _, _, check in good], ahead=not made)
        good = [row for row, near in zip(good, prospects >= prospects.max() - _AS_GOOD, strict=True) if near]
    least = _DECISIVE * max((bits for bits, _, _ in good), default=0)
    leader = shortlist.candidates[int(chances.argmax())]
    quick = [row for row in costed if not made and row[1] <= _QUICK and row[2] in leader.shows]
    direct = [row for row in quick if leader.cause.cause in tests[row[2].test].finds.values()]
    choice = [row for row in good if row[0] >= least] or direct or quick
    if not choice:
        return None
    bits, _, check = max(choice, key=lambda row: round(row[0] / row[1], 12))
    test = tests[check.test]
    action = f"{test.action or f'make the test {check.test} on'} {label_of(check.resource)}"
    return Advice(str(check), action, shortlist.checks.outcomes(check), test.cost, bits, confirms=not good)


def _prospects(shortlist: Shortlist, checks: Sequence[Check], ahead: bool) -> Floats:
    """By test, the chance that the right cause then leads, less the price of the test.

    Looking `ahead` adds the best second test for each outcome: the most informative first one may leave
    three suspects that no single test can tell apart.
    """
    tables = [shortlist.readings(check) for check in checks]
    readings = np.zeros((len(checks), len(shortlist.chances), max(table.shape[1] for table in tables)))
    for padded, table in zip(readings, tables, strict=True):
        padded[:, : table.shape[1]] = table
    prices = _PRICE * np.array([shortlist.checks.tests[check.test].cost for check in checks])
    joint = readings * shortlist.chances[:, None]  # by (test, candidate, outcome)
    right = joint.max(axis=1)
    if ahead:
        # By (first test, second test, outcome of the first).
        pairs = (joint[:, None, :, :, None] * readings[None, :, :, None, :]).max(axis=2).sum(axis=3)
        pairs -= prices[:, None] * joint.sum(axis=1)[:, None]
        pairs[np.diag_indices(len(checks))] = right  # a test is not made twice
        right = pairs.max(axis=1)
    prospects: Floats = right.sum(axis=1) - prices
    return prospects
