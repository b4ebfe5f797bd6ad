"""Jobs with labelled cases and verdicts."""

import json
import time

import numpy as np
from msgspec import msgpack
from msgspec.json import encode
from msgspec.structs import replace

import aitia
from aitia.alarms import reading as alarm_files
from aitia.alarms.formats.rows import to_objects
from aitia.argumentation import Coalition
from aitia.incidents.feedback import CONFIRMED, lesson_of
from aitia.incidents.replay import Replay
from aitia.learning import learner
from aitia.learning.cases import read_cases
from aitia.models import BayesianNetwork, Table, Variable
from aitia.simulation import feed, networks
from aitia_api.v1 import (
    agent_pb2,
    agent_pb2_grpc,
    alarm_pb2,
    alarm_pb2_grpc,
    coalition_pb2,
    coalition_pb2_grpc,
    feedback_pb2,
    feedback_pb2_grpc,
)
from aitia_services.agent.loading import load_agents
from aitia_services.runtime.config import read_config
from aitia_services.runtime.feedback_wire import MAX_VERDICTS
from benchmarks.interfaces_transports import FORM, wait
from benchmarks.jobs.job import Job, draw
from tests.live.noc import LAST_YEAR
from tests.oracle import random_rows

_MONTH = 30 * 86_400


class Learn(Job):
    """Eight causes and thirty findings."""

    name, usual, unit = "learn", 1000, "cases"

    def make(self, count):
        rng, cause = np.random.default_rng(0), Variable("cause", [f"c{n}" for n in range(8)], role="cause")
        signs = [Variable(f"f{n}", ["no", "yes"]) for n in range(30)]
        tables = [Table([cause, sign], random_rows(rng, (8, 2), 0)) for sign in signs]
        self.model = BayesianNetwork([cause, *signs], [Table([cause], random_rows(rng, (8,), 0)), *tables])
        self.rows = draw(self.model, count, self.rng)
        self.cases = self.table("cases.csv", self.rows)

    def call(self):
        aitia.save(learner.learn(read_cases(self.cases, "cause")).network, self.folder / "out.aitia")

    def cli(self):
        return ["learn", self.cases, "--cause", "cause", "--out", self.folder / "out.aitia"]


class DiagnoseCases(Learn):
    """Three agents, with ten findings each. A server explains the cases later, when it has a pause."""

    name, usual, unit, durable = "diagnose cases", 30, "cases", True
    settles = False

    def make(self, count):
        super().make(count)
        aitia.save(self.model, model := self.folder / "site.aitia")
        self.observes = {agent: [f"f{n}" for n in range(at, 30, 3)] for at, agent in enumerate("abc")}
        self.config = {"agents": {a: {"model": str(model), "observes": o} for a, o in self.observes.items()}}
        self.agents = self.write("agents.yaml", encode(self.config))

    def load(self):
        self.coalition = Coalition(load_agents(read_config(self.agents), list(self.observes)))

    def call(self):
        for row in self.rows:
            self.coalition.diagnose({name: state for name, state in row.items() if name != "cause"})

    def cli(self):
        return ["diagnose", "--config", self.agents, "--cases", self.cases]

    def remote(self, site):
        return ["diagnose", "--server", site.address, "--cases", self.cases]

    def remote_calls(self):
        """The items in each call that the command needs: every agent's reports, then each case."""
        return [self.count] * len(self.observes) + [1] * self.count

    def _reports(self):
        for number, row in enumerate(self.rows):
            shares = {agent: {name: row[name] for name in names} for agent, names in self.observes.items()}
            yield f"{self.seed}-{number}", shares

    def grpc(self, site):
        report = agent_pb2_grpc.DomainServiceStub(site.channel).ReportFindings
        diagnose = coalition_pb2_grpc.CoalitionServiceStub(site.channel).Diagnose
        for case, shares in self._reports():
            for agent, readings in shares.items():
                reports = [agent_pb2.Report(case_id=case, readings=readings)]
                site.rpc(report, agent_pb2.ReportFindingsRequest(agent=agent, reports=reports, hold=True))
            assert not site.rpc(diagnose, coalition_pb2.DiagnoseRequest(case_id=case)).diagnosis.partial

    def kafka(self, site):
        records = [
            (agent, encode({"case_id": case, "readings": readings}))
            for case, shares in self._reports()
            for agent, readings in shares.items()
        ]
        site.produce("findings", records)
        wait(lambda: not site.total("SELECT count(*) FROM outbox WHERE destination <> 'explanations'"), 0.1)


class Feedback(Job):
    """Incidents of a replayed export are confirmed, and their agent makes a lesson of each.

    That is the library's part. Retraining on the lessons is left out on both sides.
    """

    name, usual, unit, durable = "feedback", 20, "verdicts", True
    library = False

    def make(self, count):
        self.survey(networks.furnish(networks.generate(60), 1))
        self.config["learning"] = {"after": 0}
        run = feed.simulate(self.network, count, feed.Profile(faults=(1, 3)), self.seed)
        shift = LAST_YEAR - feed.EPOCH + self.seed * _MONTH  # one server replays every seed, in turn
        self.alarms = encode(to_objects([replace(alarm, time=alarm.time + shift) for alarm in run.alarms]))

    def load(self):
        replay = Replay(self.network)
        self.incidents = sorted(replay.run(alarm_files.parse(self.alarms)), key=lambda it: it.start)
        (self.correlator,) = replay.agents.values()

    def call(self):
        for at in range(len(self.incidents) - self.count, len(self.incidents)):
            nearby = self.incidents[max(at - 30, 0) : at + 1]
            msgpack.encode(lesson_of(self.correlator, self.incidents[at], CONFIRMED, nearby))

    def prepare(self, site):
        site.http("/v1/alarms", self.alarms)
        (domain,) = self.network.domains
        status = alarm_pb2_grpc.AlarmServiceStub(site.channel).GetStatus
        wait(lambda: not status(alarm_pb2.GetStatusRequest(domain=domain)).replay_pending, 0.5)
        unfinished = "SELECT count(*) FROM own_incidents WHERE unreported OR unexplained OR untold"
        wait(lambda: not site.total(unfinished), 0.5)
        newest = json.loads(site.http(f"/v1/incidents?page_size={self.count}"))["incidents"]
        self.revisions = {incident["id"]: incident["revision"] for incident in reversed(newest)}
        assert len(self.revisions) == self.count

    def _verdicts(self):
        return [{"id": name, "verdict": "confirmed"} for name in self.revisions]

    def _taught(self, site):
        time.sleep(0.15)  # the manager gathers verdicts for a tenth of a second, and a look costs CPU time
        wait(lambda: not site.total("SELECT count(*) FROM deliveries"), 0.1)

    def remote(self, site):
        return ["feedback", "--server", site.address, "--file", self.table("given.csv", self._verdicts())]

    def remote_calls(self):
        return [min(MAX_VERDICTS, self.count - first) for first in range(0, self.count, MAX_VERDICTS)]

    def grpc(self, site):
        stub = feedback_pb2_grpc.FeedbackServiceStub(site.channel)
        for name in self.revisions:
            verdict = {"id": name, "verdict": feedback_pb2.VERDICT_CONFIRMED}
            site.rpc(stub.GiveFeedback, feedback_pb2.GiveFeedbackRequest(feedback=verdict))
        self._taught(site)

    def http(self, site):
        for verdict in self._verdicts():
            site.http("/v1/feedback", encode(verdict))
        self._taught(site)

    def kafka(self, site):
        site.produce("feedback", [("", encode(verdict)) for verdict in self._verdicts()])
        self._taught(site)

    def console(self, site):
        for name, revision in self.revisions.items():
            site.http(f"/incidents/{name}/verdict", b"verdict=confirm&revision=%d" % revision, FORM)
        self._taught(site)
