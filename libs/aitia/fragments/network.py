"""Every instance of every fragment, as one network of yes-or-no nodes in flat arrays."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from aitia.arrays import Floats, Ints
from aitia.fragments.library import Library
from aitia.fragments.schema import Alarm

Table = NDArray[np.int32]
Key = tuple[str, ...]  # a node's name, then its arguments

# The columns of `Network.nodes`, which has a last row to end the two ranges.
# NEEDED is how many causes a k-of-n gate needs, and 1 for a root of a connectivity gate.
# BASE is the parameter of a fault's prior or an alarm's leak.
# CHANNEL is the alarm of the same name on the reporter itself, which stands for "on some part of it".
KIND, FIRST_EDGE, FIRST_CHILD, NEEDED, BASE, CHANNEL, ALARM_TYPE, SHARING = range(8)
FAULT, STATE, QUORUM, CONNECTIVITY, ALARM, VAGUE_ALARM = range(6)
PRIVATE, OWNED, FOREIGN = range(3)
# The columns of `Network.edges`, which are grouped by target. A path has its far end for a parameter.
SOURCE, PARAMETER, ROLE = range(3)
LIKELY, UNLIKELY, BLOCKING, PATH = range(4)

NEIGHBOUR_FAULT = "neighbour_fault"


class Parameter(NamedTuple):
    """One number that someone wrote in a fragment, which all its instances share."""

    fragment: str
    entry: str
    kind: Literal["rate", "leak", "strength", "fixed"]
    written: float

    def __str__(self) -> str:
        return f"{self.fragment}: {self.entry}"


@dataclass
class Network:
    library: Library
    keys: list[Key]
    index: dict[Key, int]
    nodes: Table
    edges: Table
    children: Table
    scales: Floats  # by node: what its base parameter is multiplied by
    parameters: list[Parameter]
    alarms: dict[str, Alarm]  # by alarm type, in the order of ALARM_TYPE
    actions: dict[int, str]  # by rate parameter
    owners: Mapping[int, str]  # by node on the boundary: the party that counts its probability
    # The parts of a connectivity gate that have no root, each with its best connected node first.
    islands: list[Ints]

    def name(self, node: int) -> str:
        key = self.keys[node]
        return f"{key[0]}({', '.join(key[1:])})"

    def is_ours(self, node: int) -> bool:
        """Whether this party counts a node's probability."""
        return bool(self.nodes.item(node, SHARING) != FOREIGN)

    def fragment(self, node: int) -> str:
        """The fragment that declares a node; its binding is the rest of its key."""
        if self.nodes[node, KIND] in (FAULT, ALARM, VAGUE_ALARM):
            return self.parameters[self.nodes.item(node, BASE)].fragment
        return self.library.home(self.keys[node][0].partition("@")[0])
