"""Changing one world of a composed network, at a cost that follows the change and not the network.

A world gives each hidden node a value: what its parents make likely, unless a wish says otherwise. So a few
wishes describe a whole world, and taking them back restores the last one.

`a` is (nodes, edges, children, reals, marks, numbers, work), as `World` lays them out.
"""

import math
from typing import Any

from aitia.arrays import Floats, Ints
from aitia.fragments.network import (
    ALARM,
    ALARM_TYPE,
    BASE,
    BLOCKING,
    CHANNEL,
    CONNECTIVITY,
    FAULT,
    FIRST_CHILD,
    FIRST_EDGE,
    FOREIGN,
    KIND,
    LIKELY,
    NEEDED,
    PARAMETER,
    QUORUM,
    ROLE,
    SHARING,
    SOURCE,
    STATE,
    VAGUE_ALARM,
)
from aitia.jit import bare_kernel

# Columns of `reals`. BONUS is the log-likelihood of outside evidence for a node. An alarm is up from SINCE to
# UNTIL. ODDS is the evidence, kept with its channel, that the reporter has this alarm at all.
# OWN_SCALE multiplies the leak of a raised alarm for what else is known of this raise.
# SPREAD is scratch for `weigh`: the log of what a doubtful state's other value has added to the sum.
SCALE, BONUS, SINCE, UNTIL, ODDS, OWN_SCALE, SPREAD = range(7)
# Columns of `marks`. ROOT is set on the nodes of a connectivity gate that are never cut off.
NOW, BEFORE, WISH, RAISED, QUEUED, TOUCHED, SEEN, ROOT = range(8)
# A wish gives way to a certain cause or to the lack of any. A pin never does, and has no probability.
NO_WISH, WISH_OFF, WISH_ON, PINNED = range(4)
# Rows of `numbers`: by parameter, by alarm type twice, and the frame.
VALUES, PRESENCE, MATURITY, FRAME = range(4)
START, END, CLAMPED = range(3)
# Rows of `work`.
QUEUE, CHANGES, VISITS, TRAIL, CURSOR, DOUBTS, JOURNAL, WISHES = range(8)

MAX_BASE = 0.25
_FLOOR = 1e-30

Array = Any


@bare_kernel
def _term(
    nodes: Array, edges: Array, reals: Array, marks: Array, numbers: Array, node: int, side: int
) -> float:
    """The probability of a node's value, or of what was observed of an alarm, given its parents."""
    kind = nodes[node, KIND]
    base = min(numbers[VALUES, nodes[node, BASE]] * reals[node, SCALE] * reals[node, OWN_SCALE], MAX_BASE)
    if kind >= ALARM and not marks[node, RAISED]:
        channel, start, end = nodes[node, CHANNEL], numbers[FRAME, START], numbers[FRAME, END]
        if kind == VAGUE_ALARM or (reals[node, SINCE] <= end and reals[node, UNTIL] >= start):
            return 1.0
        if reals[channel, SINCE] <= end and reals[channel, UNTIL] >= start:
            return 1.0
    elif kind < ALARM:
        given = marks[node, WISH] == PINNED or (
            nodes[node, SHARING] == FOREIGN and numbers[FRAME, CLAMPED] > 0
        )
        if given or kind > STATE:
            return 1.0
        if kind == FAULT:
            return float(base if marks[node, side] else 1 - base)
    miss, passes = 1.0, 1.0
    for edge in range(nodes[node, FIRST_EDGE], nodes[node + 1, FIRST_EDGE]):
        if marks[edges[edge, SOURCE], side]:
            if edges[edge, ROLE] == BLOCKING:
                passes *= 1 - numbers[VALUES, edges[edge, PARAMETER]]
            else:
                miss *= 1 - numbers[VALUES, edges[edge, PARAMETER]]
    if kind == STATE:
        return max(1 - miss if marks[node, side] else miss, _FLOOR)
    presence = numbers[PRESENCE, nodes[node, ALARM_TYPE]]
    odds = presence * reals[nodes[node, CHANNEL], ODDS]
    caused = (1 - miss) * passes * odds / (odds + 1 - presence)
    if marks[node, RAISED]:
        return float(base + (1 - base) * caused)
    return float((1 - base) * (1 - caused * numbers[MATURITY, nodes[node, ALARM_TYPE]]))


@bare_kernel
def _value(nodes: Array, edges: Array, marks: Array, numbers: Array, node: int) -> int:
    """0 or 1, plus 2 if the other value is possible too."""
    wish, kind = marks[node, WISH], nodes[node, KIND]
    if wish == PINNED:
        return 1
    if nodes[node, SHARING] == FOREIGN and numbers[FRAME, CLAMPED] > 0:
        return 1 if wish == WISH_ON else 0
    if kind == FAULT:
        return 1 if wish == WISH_ON else 0
    active, likely = 0, 0
    for edge in range(nodes[node, FIRST_EDGE], nodes[node + 1, FIRST_EDGE]):
        if marks[edges[edge, SOURCE], NOW]:
            if kind == STATE and numbers[VALUES, edges[edge, PARAMETER]] == 1:
                return 1
            active += 1
            if edges[edge, ROLE] == LIKELY:
                likely = 1
    if kind == QUORUM:
        return 1 if active >= nodes[node, NEEDED] else 0
    if active == 0:
        return 0
    return 2 + (likely if wish == NO_WISH else 1 if wish == WISH_ON else 0)


@bare_kernel
def _reconnect(nodes: Array, edges: Array, marks: Array, work: Array, node: int) -> int:
    """List in VISITS the nodes of a connectivity gate that change, now that a path at `node` has."""
    # What is cut off needs an open path to something that is not; the rest needs a newly blocked one.
    news = False
    for edge in range(nodes[node, FIRST_EDGE], nodes[node + 1, FIRST_EDGE]):
        blocker = edges[edge, SOURCE]
        if marks[node, NOW]:
            news = news or not (marks[blocker, NOW] or marks[edges[edge, PARAMETER], NOW])
        else:
            news = news or (marks[blocker, NOW] != 0 and marks[blocker, TOUCHED] != 0)
    if marks[node, ROOT] or not news:
        return 0
    # Depth first, and paths are sorted towards the root, so an intact way home costs only its length.
    # A second walk, over what was cut off, follows if there is a way home.
    count, home = 0, False
    for walk in range(2):
        count, depth = 1, 0
        work[VISITS, 0], work[TRAIL, 0], work[CURSOR, 0] = node, node, nodes[node, FIRST_EDGE]
        marks[node, SEEN] = 1
        while depth >= 0:
            edge = work[CURSOR, depth]
            if edge == nodes[work[TRAIL, depth] + 1, FIRST_EDGE]:
                depth -= 1
                continue
            work[CURSOR, depth] += 1
            far = edges[edge, PARAMETER]
            if marks[edges[edge, SOURCE], NOW] or marks[far, SEEN] or (walk and not marks[far, NOW]):
                continue
            if marks[far, ROOT]:
                home = True
                break
            marks[far, SEEN] = 1
            work[VISITS, count] = far
            count, depth = count + 1, depth + 1
            work[TRAIL, depth], work[CURSOR, depth] = far, nodes[far, FIRST_EDGE]
        for position in range(count):
            marks[work[VISITS, position], SEEN] = 0
        if not home:
            break
        if not marks[node, NOW]:
            return 0
    changed = 0
    for position in range(count):
        if (marks[work[VISITS, position], NOW] != 0) == home:
            work[VISITS, changed] = work[VISITS, position]
            changed += 1
    return changed


@bare_kernel
def _spread(
    nodes: Array, edges: Array, children: Array, marks: Array, numbers: Array, work: Array, count: int
) -> int:
    """Follow up new wishes on the first `count` nodes of CHANGES, and add all that they touch."""
    size, head, waiting = len(marks), 0, count
    for position in range(count):
        node = work[QUEUE, position] = work[CHANGES, position]
        marks[node, QUEUED] = marks[node, TOUCHED] = 1
    while waiting:
        node = work[QUEUE, head]
        head, waiting = head + 1 if head + 1 < size else 0, waiting - 1
        marks[node, QUEUED] = 0
        if nodes[node, KIND] == CONNECTIVITY:
            flips = _reconnect(nodes, edges, marks, work, node)
        else:
            flips = 1 if _value(nodes, edges, marks, numbers, node) & 1 != marks[node, NOW] else 0
            work[VISITS, 0] = node
        for position in range(flips):
            flipped = work[VISITS, position]
            marks[flipped, NOW] ^= 1
            if not marks[flipped, TOUCHED]:
                marks[flipped, TOUCHED], work[CHANGES, count] = 1, flipped
                count += 1
            for at in range(nodes[flipped, FIRST_CHILD], nodes[flipped + 1, FIRST_CHILD]):
                child = children[at]
                if not marks[child, TOUCHED]:
                    marks[child, TOUCHED], work[CHANGES, count] = 1, child
                    count += 1
                if nodes[child, KIND] < ALARM and not marks[child, QUEUED]:
                    tail = head + waiting
                    marks[child, QUEUED], work[QUEUE, tail if tail < size else tail - size] = 1, child
                    waiting += 1
    return count


@bare_kernel
def _gain(
    nodes: Array, edges: Array, reals: Array, marks: Array, numbers: Array, work: Array, count: int
) -> float:
    """How much likelier the world has become over the first `count` CHANGES, as a logarithm."""
    gain, ratio = 0.0, 1.0
    for position in range(count):
        node = int(work[CHANGES, position])
        for side in range(2):
            term = _term(nodes, edges, reals, marks, numbers, node, side)
            ratio = ratio * term if side == NOW else ratio / term
        gain += reals[node, BONUS] * (marks[node, NOW] - marks[node, BEFORE])
        if not 1e-200 < ratio < 1e200:
            gain, ratio = gain + math.log(ratio), 1.0
    return gain + math.log(ratio)


@bare_kernel
def _accept(marks: Array, work: Array, count: int) -> None:
    for position in range(count):
        node = work[CHANGES, position]
        marks[node, BEFORE], marks[node, TOUCHED] = marks[node, NOW], 0


@bare_kernel
def _revert(marks: Array, work: Array, count: int) -> None:
    for position in range(count):
        node = work[CHANGES, position]
        marks[node, NOW], marks[node, TOUCHED] = marks[node, BEFORE], 0


@bare_kernel
def _is_moot(nodes: Array, edges: Array, reals: Array, marks: Array, numbers: Array, node: int) -> bool:
    """Whether a state that was summed over is no longer in doubt."""
    return bool(reals[node, SPREAD] > 0 and _value(nodes, edges, marks, numbers, node) < 2)


@bare_kernel
def wish(a: Array, targets: Ints, wishes: Ints) -> tuple[float, int]:
    """Set wishes on distinct nodes. Returns the gain, and how many nodes CHANGES lists as touched."""
    nodes, edges, children, reals, marks, numbers, work = a
    for position in range(len(targets)):
        work[CHANGES, position] = targets[position]
        marks[targets[position], WISH] = wishes[position]
    count = _spread(nodes, edges, children, marks, numbers, work, len(targets))
    gain = _gain(nodes, edges, reals, marks, numbers, work, count)
    _accept(marks, work, count)
    return gain, count


@bare_kernel
def weigh(a: Array, faults: Ints, bounds: Ints, gains: Floats, goals: Ints, surprises: Floats) -> int:
    """The gain of adding each set `faults[bounds[i]:bounds[i + 1]]`, summed over the states left in doubt.

    Each doubtful state is tried the other way, effects before causes, and stays so if that is likelier. The
    sum is exact where doubts are independent or nested. `surprises[i]` gets the most that explaining each
    goal could still gain. The world is left as it was; the wishes of the last set are in JOURNAL and WISHES,
    and their number is returned.
    """
    nodes, edges, children, reals, marks, numbers, work = a
    written = 0
    for number in range(len(gains)):
        written = bounds[number + 1] - bounds[number]
        for position in range(written):
            fault = work[CHANGES, position] = work[JOURNAL, position] = faults[bounds[number] + position]
            work[WISHES, position], marks[fault, WISH] = marks[fault, WISH], WISH_ON
        count = _spread(nodes, edges, children, marks, numbers, work, written)
        total = _gain(nodes, edges, reals, marks, numbers, work, count)
        doubts = 0
        for position in range(count):
            node = int(work[CHANGES, position])
            if nodes[node, KIND] == STATE and not marks[node, BEFORE]:
                work[DOUBTS, doubts] = node
                doubts += 1
        _accept(marks, work, count)
        for position in range(doubts - 1, -1, -1):
            node = int(work[DOUBTS, position])
            if _value(nodes, edges, marks, numbers, node) < 2:
                continue
            old = marks[node, WISH]
            marks[node, WISH], work[CHANGES, 0] = WISH_OFF if marks[node, NOW] else WISH_ON, node
            count = _spread(nodes, edges, children, marks, numbers, work, min(doubts, 1))
            gain = _gain(nodes, edges, reals, marks, numbers, work, count)
            # What the doubts about its effects added counts only on the side where those can happen.
            nested = 0.0
            for at in range(1, count):
                if _is_moot(nodes, edges, reals, marks, numbers, int(work[CHANGES, at])):
                    nested += reals[work[CHANGES, at], SPREAD]
            gain -= nested
            reals[node, SPREAD] = math.log1p(math.exp(-abs(gain)))
            total += max(gain, 0.0) + reals[node, SPREAD]
            if gain > 0:
                for at in range(1, count if nested else 1):
                    if _is_moot(nodes, edges, reals, marks, numbers, int(work[CHANGES, at])):
                        reals[work[CHANGES, at], SPREAD] = 0
                _accept(marks, work, count)
                work[JOURNAL, written], work[WISHES, written] = node, old
                written += 1
            else:
                _revert(marks, work, count)
                marks[node, WISH] = old
        gains[number] = total
        for position in range(doubts):
            reals[work[DOUBTS, position], SPREAD] = 0
        for position in range(len(goals)):
            node = goals[position]
            if nodes[node, KIND] >= ALARM:
                chance = _term(nodes, edges, reals, marks, numbers, node, min(node, NOW))
                surprises[number, position] = -math.log(chance)
            else:
                surprises[number, position] = 0 if marks[node, NOW] else max(reals[node, BONUS], 0.0)
        for position in range(written):
            node = work[CHANGES, position] = work[JOURNAL, position]
            marks[node, WISH], work[WISHES, position] = work[WISHES, position], marks[node, WISH]
        _accept(marks, work, _spread(nodes, edges, children, marks, numbers, work, written))
    return written
