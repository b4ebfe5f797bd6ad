"""Where to draw the nodes of a graph, and their labels."""

import math
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from statistics import fmean
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Point = tuple[float, float]

_PIVOTS = 30
_EFFORT = 2e7  # pairs of nodes times rounds
_APART = 1.4  # hops between unconnected parts
_CELL = 60
_SWEEPS = 6


def nearest(starts: Iterable[str], neighbours: Mapping[str, Iterable[str]]) -> dict[str, int]:
    """The hops to each node that can be reached, nearest first."""
    hops = dict.fromkeys(starts, 0)
    waiting = deque(hops)
    while waiting:
        node = waiting.popleft()
        for other in neighbours[node]:
            if other not in hops:
                hops[other] = hops[node] + 1
                waiting.append(other)
    return hops


@lru_cache(maxsize=32)
def spread(count: int, edges: tuple[tuple[int, int], ...]) -> list[Point]:
    """Points about as far apart as the nodes are in hops. Unconnected parts lie side by side, in rows."""
    hops = _hops(count, edges)
    heads = np.isfinite(hops).argmax(axis=1)  # the first node of each node's part
    parts = [np.flatnonzero(heads == head) for head in np.unique(heads)]
    shapes = [_relaxed(hops[np.ix_(part, part)]) for part in parts]
    if len(parts) > 1:  # upright, so that they fit side by side
        shapes = [shape[:, ::-1] if len(shape) < count / 2 else shape for shape in shapes]
    sizes = [shape.max(axis=0) + _APART for shape in shapes]
    room = max(math.sqrt(3 * sum(size.prod() for size in sizes)), 9)
    points, left, top, bottom = np.zeros((count, 2)), 0.0, 0.0, 0.0
    for part, shape, (width, height) in zip(parts, shapes, sizes, strict=True):
        if left and left + width > room:
            left, top = 0, bottom
        points[part] = shape + np.array([left, top])
        left, bottom = left + width, max(bottom, top + height)
    return [(x, y) for x, y in points.tolist()]


def _relaxed(hops: NDArray[np.float32]) -> NDArray[np.float32]:
    """Stress majorisation of one connected part, lying wider than tall."""
    count = len(hops)
    if count < 3:
        return np.stack([hops[0], 0 * hops[0]], axis=1)
    weights = 1 / np.maximum(hops, 1) ** 2
    np.fill_diagonal(weights, 0)
    pulls, totals = weights * hops, weights.sum(axis=1, keepdims=True)
    points = _first_guess(hops)
    for _ in range(min(int(_EFFORT / count**2), 300)):
        x, y = points.T
        ratios = pulls / (np.sqrt((x[:, None] - x) ** 2 + (y[:, None] - y) ** 2) + 1e-6)
        points = (weights @ points - ratios @ points + ratios.sum(axis=1, keepdims=True) * points) / totals
    points -= points.mean(axis=0)
    points = points @ np.linalg.svd(points, full_matrices=False)[2].T
    points *= np.where(points[0] > 0, -1, 1)  # so that the first node is at the top left
    moved: NDArray[np.float32] = points - points.min(axis=0)
    return moved


def _hops(count: int, edges: Sequence[tuple[int, int]]) -> NDArray[np.float32]:
    from scipy.sparse import csgraph, csr_array  # slow to import

    ends = np.array(edges, dtype=np.int32).reshape(-1, 2).T
    graph = csr_array((np.ones(len(edges)), tuple(ends)), shape=(count, count))
    hops: NDArray[np.float32] = csgraph.shortest_path(graph, "D", False, unweighted=True).astype(np.float32)
    return hops


def _first_guess(hops: NDArray[np.float32]) -> NDArray[np.float32]:
    """Classical scaling against a few pivots, shaken so that no two nodes coincide."""
    squares = hops[:, :: math.ceil(len(hops) / _PIVOTS)] ** 2
    centred = squares - squares.mean(axis=0) - squares.mean(axis=1, keepdims=True) + squares.mean()
    axes, sizes, _ = np.linalg.svd(centred, full_matrices=False)
    points = axes[:, :2] * np.sqrt(sizes[:2] + 1e-6)
    points *= hops.max() / np.ptp(points, axis=0).max()
    shaken: NDArray[np.float32] = points + np.random.default_rng(0).normal(0, 0.2, points.shape)
    return shaken.astype(np.float32)


def layers(parents: Mapping[str, Sequence[str]]) -> list[list[str]]:
    """Rows of an acyclic graph, each node below its parents, ordered so that few arrows cross."""
    children: dict[str, list[str]] = {node: [] for node in parents}
    for node, above in parents.items():
        for parent in above:
            children[parent].append(node)
    depth: dict[str, int] = {}

    def descend(node: str) -> int:
        if node not in depth:
            depth[node] = max((descend(parent) + 1 for parent in parents[node]), default=0)
        return depth[node]

    for node in sorted(parents, key=descend, reverse=True):
        if len(children[node]) > len(parents[node]):  # then its arrows are shorter in all if it moves down
            depth[node] = min(depth[child] for child in children[node]) - 1
    rows = [[node for node in parents if depth[node] == level] for level in sorted(set(depth.values()))]
    place = {node: at - len(row) / 2 for row in rows for at, node in enumerate(row)}
    for sweep in range(_SWEEPS):
        linked = parents if sweep % 2 else children
        for row in rows if sweep % 2 else reversed(rows):
            row.sort(key=lambda node: fmean([place[other] for other in linked[node] or [node]]))
            place |= {node: at - len(row) / 2 for at, node in enumerate(row)}
    return rows


def hull(points: Sequence[Point]) -> list[Point]:
    """The corners of the convex hull, in order."""

    def half(ordered: Iterable[Point]) -> list[Point]:
        kept: list[Point] = []
        for x, y in ordered:
            while len(kept) > 1:
                (ax, ay), (bx, by) = kept[-2:]
                if (bx - ax) * (y - ay) > (by - ay) * (x - ax):
                    break
                kept.pop()
            kept.append((x, y))
        return kept

    return half(sorted(points)) + half(sorted(points, reverse=True))[1:]


class Box(NamedTuple):
    left: float
    top: float
    right: float
    bottom: float

    @classmethod
    def around(cls, x: float, y: float, half_width: float, half_height: float) -> "Box":
        return cls(x - half_width, y - half_height, x + half_width, y + half_height)

    def meets(self, other: "Box") -> bool:
        across = self.left < other.right and other.left < self.right
        return across and self.top < other.bottom and other.top < self.bottom


class Sheet:
    """The space that is taken, so that labels keep off nodes and each other, and if possible off lines."""

    def __init__(self) -> None:
        self._cells: dict[tuple[int, int], list[tuple[Box, float]]] = defaultdict(list)

    def take(self, box: Box, cost: float = math.inf) -> None:
        for cell in self._covered(box):
            self._cells[cell].append((box, cost))

    def line(self, start: Point, end: Point) -> None:
        steps = max(int(math.dist(start, end) / 10), 1)
        for step in range(1, steps):
            x, y = (a + (b - a) * step / steps for a, b in zip(start, end, strict=True))
            self.take(Box.around(x, y, 3, 3), 1)

    def label(self, centre: Point, radius: float, width: float, height: float) -> Box | None:
        """The best free place beside a node, which is then taken."""
        across, down = radius + width / 2 + 4, radius + height / 2 + 2
        corner_x, corner_y = across - radius / 3, down - radius / 3
        offsets = [(0, down), (0, -down), (across, 0), (-across, 0)]
        offsets += [(x * corner_x, y * corner_y) for y in (1, -1) for x in (1, -1)]
        return self.settle(
            [Box.around(centre[0] + x, centre[1] + y, width / 2, height / 2) for x, y in offsets]
        )

    def settle(self, boxes: Sequence[Box]) -> Box | None:
        """Take the first of the boxes that cover least, if any is free."""
        best = min(boxes, key=self._cost)
        if math.isinf(self._cost(best)):
            return None
        self.take(best)
        return best

    def _cost(self, box: Box) -> float:
        near = {entry for cell in self._covered(box) for entry in self._cells.get(cell, ())}
        return sum(cost for other, cost in near if box.meets(other))

    @staticmethod
    def _covered(box: Box) -> Iterator[tuple[int, int]]:
        for column in range(int(box.left // _CELL), int(box.right // _CELL) + 1):
            for row in range(int(box.top // _CELL), int(box.bottom // _CELL) + 1):
                yield column, row
