"""Jobs with labelled cases and verdicts."""

import numpy as np
from msgspec.json import encode

import aitia
from aitia.argumentation import Coalition
from aitia.learning import learner
from aitia.learning.cases import read_cases
from aitia.models import BayesianNetwork, Table, Variable
from aitia_api.v1 import (
    agent_pb2,
    agent_pb2_grpc,
    coalition_pb2,
    coalition_pb2_grpc,
    feedback_pb2,
    feedback_pb2_grpc,
)
from aitia_services.agent.loading import load_agents
from aitia_services.runtime.config import read_config
from benchmarks.interfaces_transports import FORM, wait
from benchmarks.jobs.alarms import ListIncidents
from benchmarks.jobs.job import Job, draw
from tests.oracle import random_rows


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
    """Each incident is confirmed. Only a server takes verdicts, so the floor is a call and a commit."""

    name, usual, unit, durable = "feedback", 20, "verdicts", True
    library = False
    make, prepare = ListIncidents.make, ListIncidents.prepare

    def _verdicts(self):
        return [{"id": name, "verdict": "confirmed"} for name in self.causes]

    def remote(self, site):
        return ["feedback", "--server", site.address, "--file", self.table("given.csv", self._verdicts())]

    def grpc(self, site):
        stub = feedback_pb2_grpc.FeedbackServiceStub(site.channel)
        for name in self.causes:
            verdict = {"id": name, "verdict": feedback_pb2.VERDICT_CONFIRMED}
            site.rpc(stub.GiveFeedback, feedback_pb2.GiveFeedbackRequest(feedback=verdict))

    def http(self, site):
        for verdict in self._verdicts():
            site.http("/v1/feedback", encode(verdict))

    def kafka(self, site):
        site.produce("feedback", [("", encode(verdict)) for verdict in self._verdicts()])

    def console(self, site):
        for name in self.causes:
            site.http(f"/incidents/{name}/verdict", b"verdict=confirm&revision=1", FORM)
