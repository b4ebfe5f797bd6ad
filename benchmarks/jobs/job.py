"""Each feature's input, made from a seed, and a method for each interface that offers the feature.

`load` is what a server has done before a request comes, and `call` is the library's work for the request.
`cli` gives a command's arguments; the other methods do the job through a `Site`.
"""

import csv

import numpy as np

from aitia.models.sampling import sample
from aitia.topology import reading as topologies


class Job:
    library = True  # whether the library offers it
    durable = False  # whether a request is committed before it is answered
    settles = True  # whether what a server goes on to do in the background counts
    fresh = False  # whether a server that has done the job once would do more the next time

    def __init__(self, folder, scale, seed):
        self.folder, self.seed, self.rng = folder, seed, np.random.default_rng(seed)
        self.config, self.count = {}, scale * self.usual
        self.make(self.count)

    def load(self):
        pass

    def call(self):
        pass

    def prepare(self, site):
        pass

    def write(self, name, content):
        (self.folder / name).write_bytes(content)
        return self.folder / name

    def table(self, name, rows):
        with (self.folder / name).open("w", newline="") as stream:
            writer = csv.DictWriter(stream, rows[0], extrasaction="ignore")
            writer.writeheader()
            writer.writerows(rows)
        return self.folder / name

    def survey(self, network):
        self.network, self.topology = network, self.folder / "network.yaml"
        topologies.write(network, self.topology)
        self.config = {"alarms": {"topology": str(self.topology)}}


def draw(model, count, rng):
    variables = model.variables
    return [
        {v.name: v.states[at] for v, at in zip(variables, row, strict=True)}
        for row in sample(model, count, rng).tolist()
    ]
