"""Jobs that only read and write files."""

from itertools import cycle, islice

from msgspec.json import encode
from msgspec.structs import replace

from aitia.alarms import coverage
from aitia.alarms import reading as alarm_files
from aitia.alarms.formats.rows import to_objects
from aitia.alarms.resolver import Resolver
from aitia.discovery import simulation
from aitia.simulation import networks
from aitia.topology import reading as topologies
from benchmarks import discovery, live
from benchmarks.jobs.job import Job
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
