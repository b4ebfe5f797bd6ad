"""Jobs that only read and write files."""

from itertools import cycle, islice

from msgspec.json import encode
from msgspec.structs import replace

import aitia
from aitia.alarms import coverage
from aitia.alarms import reading as alarm_files
from aitia.alarms.formats.rows import to_objects
from aitia.alarms.resolver import Resolver
from aitia.discovery import simulation
from aitia.evaluation.protocol import Setup, run_fold
from aitia.evaluation.splits import make_splits
from aitia.learning.cases import read_cases
from aitia.simulation import feed, networks
from aitia.topology import reading as topologies
from benchmarks import discovery, live
from benchmarks.jobs.cases import Learn
from benchmarks.jobs.job import Job
from benchmarks.jobs.models import Marginals
from tests.live.noc import LAST_YEAR


class Import(Job):
    name, usual, unit = "import", 1000, "devices"

    def make(self, count):
        self.survey(networks.furnish(networks.generate(count, self.seed)))

    def call(self):
        topologies.write(topologies.load(self.topology), self.folder / "out.json")

    def cli(self):
        return ["import", self.topology, "--out", self.folder / "out.json"]


class Check(Job):
    name, usual, unit = "check", 10_000, "alarms"

    def make(self, count):
        self.survey(networks.furnish(networks.generate(200, self.seed)))
        signs = islice(cycle(live.raises(self.network, 100)), count // 2)
        alarms = [
            replace(alarm, time=LAST_YEAR + 60 * n + 30 * late, state=state)
            for n, alarm in enumerate(signs)
            for late, state in enumerate(("raise", "clear"))
        ]
        self.alarms = self.table("alarms.csv", to_objects(alarms))

    def call(self):
        coverage.measure(alarm_files.read(self.alarms), Resolver(topologies.load(self.topology)))

    def cli(self):
        return ["check", "--topology", self.topology, "--alarms", self.alarms]


class Discover(Job):
    name, usual, unit = "discover", 3200, "faults"

    def make(self, count):
        stream = simulation.simulate(simulation.Recipe(faults=count, devices=count // 64), self.seed)
        self.survey(stream.topology)
        self.alarms = self.write("alarms.json", encode(to_objects(stream.batch.alarms)))

    def call(self):
        discovery.discover(alarm_files.read(self.alarms), topologies.load(self.topology))

    def cli(self):
        return ["discover", "--topology", self.topology, "--alarms", self.alarms, "--out", self.folder / "f"]


class Simulate(Job):
    """With five devices for each hour."""

    name, usual, unit = "simulate", 24, "hours"

    def make(self, count):
        self.survey(networks.furnish(networks.generate(5 * count, self.seed), 3))

    def call(self):
        network = topologies.load(self.topology)
        topologies.write(network, self.folder / "out.yaml")
        run = feed.simulate(network, self.count, feed.Profile(), 0)
        self.write("alarms.json", encode(to_objects(run.alarms)))

    def cli(self):
        return ["simulate", "--topology", self.topology, "--episodes", self.count, "--out", self.folder / "o"]


class Convert(Job):
    """From BIF to XDSL."""

    name, usual, unit, queries = "convert", 500, "variables", 1
    make = Marginals.make

    def call(self):
        aitia.save(aitia.load(self.path), self.folder / "out.xdsl")

    def cli(self):
        return ["convert", self.path, self.folder / "out.xdsl"]


class Evaluate(Learn):
    """One fold of three private agents, with nothing hidden."""

    name = "evaluate"

    def call(self):
        cases = read_cases(self.cases, "cause")
        list(run_fold(cases, make_splits(cases, "cases"), Setup("private", 3), 0, ["0"]))

    def cli(self):
        options = "--track private --agents 3 --conditions 0 --folds 1 --folding random"
        return ["evaluate", self.cases, "--cause", "cause", *options.split()]
