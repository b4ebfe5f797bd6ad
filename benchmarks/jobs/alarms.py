"""Jobs with alarms and incidents."""

import json
import time
from itertools import cycle, islice

from msgspec.json import encode
from msgspec.structs import replace

from aitia.alarms import intake
from aitia.alarms import reading as alarm_files
from aitia.alarms.formats.rows import to_objects
from aitia.alarms.resolver import Resolver
from aitia.incidents.correlator import Correlator
from aitia.incidents.records import Cause, Incident
from aitia.incidents.replay import Replay
from aitia.simulation import feed, networks
from aitia.topology import reading as topologies
from aitia_api.v1 import (
    alarm_pb2,
    alarm_pb2_grpc,
    incident_pb2,
    incident_pb2_grpc,
)
from aitia_services.runtime.incident_wire import stamp
from benchmarks import live
from benchmarks.interfaces_transports import wait
from benchmarks.jobs.job import Job
from tests.live.noc import LAST_YEAR, of


class Ingest(Job):
    """The alarms of twenty faults keep raising and clearing, in batches of 100."""

    name, usual, unit, durable = "ingest", 5000, "alarms", True

    def make(self, count):
        self.survey(networks.furnish(networks.generate(200), 1))
        (self.domain,), self._signs = self.network.domains, live.raises(self.network, 20)
        self.prepare(None)

    def prepare(self, site):
        stream = cycle([(alarm, state) for state in ("raise", "clear") for alarm in self._signs])
        self.now = time.time()
        self.bodies = [live.body(islice(stream, 100), self.now + n / 1e4) for n in range(self.count // 100)]

    def load(self):
        self.correlator = Correlator(topologies.load(self.topology))
        self.resolver = Resolver(self.correlator.topology)

    def call(self):
        for body in self.bodies:
            intake.take(alarm_files.parse(body), self.resolver, self.correlator.lifecycle, self.now)
            self.correlator.advance(self.now)

    def grpc(self, site):
        stub = alarm_pb2_grpc.AlarmServiceStub(site.channel)
        for body in self.bodies:
            assert site.rpc(stub.SendAlarms, alarm_pb2.SendAlarmsRequest(document=body)).accepted == 100

    def http(self, site):
        for body in self.bodies:
            site.http("/v1/alarms", body)

    def kafka(self, site):
        site.produce("alarms", [(self.domain, body) for body in self.bodies])


class DiagnoseAlarms(Job):
    """An export from three domains, with five devices for each hour, replayed and explained."""

    name, usual, unit, durable, fresh = "diagnose alarms", 6, "hours", True, True

    def make(self, count):
        self.survey(networks.furnish(networks.generate(5 * count, self.seed), 3))
        run = feed.simulate(self.network, count, feed.Profile(), self.seed)
        self.records = [replace(alarm, time=alarm.time - feed.EPOCH + LAST_YEAR) for alarm in run.alarms]
        self.alarms = self.write("alarms.json", encode(to_objects(self.records)))

    def call(self):
        replay = Replay(topologies.load(self.topology), explain=True)
        replay.run(alarm_files.read(self.alarms))
        replay.explanations()

    def cli(self):
        return ["diagnose", "--topology", self.topology, "--alarms", self.alarms]

    def grpc(self, site):
        request = alarm_pb2.SendAlarmsRequest(document=self.alarms.read_bytes())
        site.rpc(alarm_pb2_grpc.AlarmServiceStub(site.channel).SendAlarms, request)
        self._collect(site)

    def http(self, site):
        site.http("/v1/alarms", self.alarms.read_bytes())
        self._collect(site)

    def kafka(self, site):
        shares = {name: of(name, self.records, self.network) for name in self.network.domains}
        site.produce("alarms", [(name, encode(to_objects(share))) for name, share in shares.items()])
        self._collect(site)

    def _collect(self, site):
        status = alarm_pb2_grpc.AlarmServiceStub(site.channel).GetStatus
        for name in self.network.domains:
            wait(lambda name=name: not status(alarm_pb2.GetStatusRequest(domain=name)).replay_pending, 0.5)
        wait(lambda: json.loads(site.http("/v1/incidents"))["incidents"])


class ListIncidents(Job):
    """The newest fifty, fifty times. The library's part is to write their records as JSON."""

    name, usual, unit = "list incidents", 1000, "incidents"
    library = False

    def make(self, count):
        self.survey(networks.furnish(networks.generate(200), 1))
        (self.domain,), links = self.network.domains, list(self.network.links)
        self.causes = {
            f"{self.domain}-r{self.seed}{n:06}": [
                Cause("link_failure", link, 0.2, f"link:{link}")
                for link in self.rng.choice(links, 5, replace=False).tolist()
            ]
            for n in range(count)
        }

    def load(self):
        newest = islice(self.causes.items(), 50)
        self.page = [Incident(id=name, start=LAST_YEAR, causes=tuple(causes)) for name, causes in newest]

    def call(self):
        for _ in range(50):
            encode([incident.as_json() for incident in self.page])

    def prepare(self, site):
        common = {"revision": 1, "state": incident_pb2.INCIDENT_STATE_CLOSED, "domains": [self.domain]}
        incidents = [
            incident_pb2.Incident(
                id=name, start_time=stamp(LAST_YEAR + 60 * n), causes=map(_cause, causes), **common
            )
            for n, (name, causes) in enumerate(self.causes.items())
        ]
        stub = incident_pb2_grpc.ConveningServiceStub(site.channel)
        for first in range(0, len(incidents), 1000):
            part = incidents[first : first + 1000]
            stub.ReportIncidents(incident_pb2.ReportIncidentsRequest(agent=self.domain, incidents=part))

    def grpc(self, site):
        stub = incident_pb2_grpc.IncidentServiceStub(site.channel)
        for _ in range(50):
            site.rpc(stub.ListIncidents, incident_pb2.ListIncidentsRequest(page_size=50))

    def http(self, site):
        for _ in range(50):
            site.http("/v1/incidents?page_size=50")

    def console(self, site):
        for _ in range(50):
            site.http("/incidents")


def _cause(cause):
    return {name: getattr(cause, name) for name in ("cause", "resource", "probability", "resource_id")}
