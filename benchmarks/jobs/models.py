"""Jobs that ask a model or an ontology."""

from urllib.parse import urlencode

from msgspec.json import encode

import aitia
from aitia import sensitivity
from aitia.inference import mpe
from aitia.models import BayesianNetwork, Table, Variable
from aitia.ontology import checking, loading
from aitia.ontology.debugger import Debugger
from aitia.ontology.dialogue import Dialogue
from aitia.ontology.sources import read_source
from aitia.ontology.theory import Theory
from aitia_api import models
from aitia_api.v1 import (
    inference_pb2,
    inference_pb2_grpc,
    model_pb2,
    model_pb2_grpc,
    ontology_pb2,
    ontology_pb2_grpc,
    sensitivity_pb2,
    sensitivity_pb2_grpc,
)
from aitia_services.ontology.hermit import Hermit
from benchmarks.interfaces_transports import FORM
from benchmarks.jobs.job import Job, draw
from tests.oracle import random_rows


class Marginals(Job):
    """Each variable has three states, and up to three parents among the eight before it. A fifth are seen."""

    name, usual, unit, queries = "marginals", 50, "variables", 50

    def make(self, count):
        variables, tables = [Variable(f"v{n}", ["a", "b", "c"]) for n in range(count)], []
        for at, child in enumerate(variables):
            parents = [variables[n] for n in self.rng.permutation(range(max(at - 8, 0), at))[:3]]
            tables.append(Table([*parents, child], random_rows(self.rng, (3,) * (len(parents) + 1), 0)))
        model, self.path = BayesianNetwork(variables, tables), self.folder / "model.bif"
        aitia.save(model, self.path)
        self.cases = [
            {name: row[name] for name in self.rng.choice(list(row)[1:], count // 5, replace=False).tolist()}
            for row in draw(model, self.queries, self.rng)
        ]
        self.evidence = self.write("cases.json", encode(self.cases))

    def load(self):
        self.model = aitia.load(self.path)
        self.engine = self.model.compile()

    def call(self):
        for case in self.cases:
            self.engine.posteriors(case)

    def cli(self):
        return ["infer", self.path, "--evidence", self.evidence]

    def prepare(self, site):
        chunk = model_pb2.UploadModelRequest(chunk=self.path.read_bytes())
        self.id = model_pb2_grpc.ModelServiceStub(site.channel).UploadModel(iter([chunk])).id

    def _questions(self):
        return [{"model": {"id": self.id}, "findings": models.findings(case)} for case in self.cases]

    def _addresses(self, rest="", **options):
        findings = ([f"{name}={state}" for name, state in case.items()] for case in self.cases)
        return [f"/workbench/{self.id}{rest}?{urlencode({'f': f, **options}, True)}" for f in findings]

    def grpc(self, site):
        stub = inference_pb2_grpc.InferenceServiceStub(site.channel)
        for question in self._questions():
            site.rpc(stub.Marginals, inference_pb2.MarginalsRequest(**question))

    def console(self, site):
        for address in self._addresses(view="table"):
            site.http(address)


class Mpe(Marginals):
    name, queries = "MPE", 20

    def call(self):
        for case in self.cases:
            mpe.solve(self.model, case)

    def cli(self):
        return ["mpe", self.path, "--evidence", self.evidence]

    def grpc(self, site):
        stub = inference_pb2_grpc.InferenceServiceStub(site.channel)
        for question in self._questions():
            assert site.rpc(stub.Mpe, inference_pb2.MpeRequest(query=question)).result.optimal

    def console(self, site):
        for address in self._addresses("/search"):
            site.http(address, b"", FORM)


class Explain(Marginals):
    name, queries = "explain", 3

    def call(self):
        for case in self.cases:
            inquiry = sensitivity.Inquiry(self.engine, case, sensitivity.Hypothesis.of("v0", "a"))
            sensitivity.explain(inquiry).sentences()

    def cli(self):
        return ["explain", self.path, "--evidence", self.evidence, "--hypothesis", "v0=a"]

    def grpc(self, site):
        stub = sensitivity_pb2_grpc.SensitivityServiceStub(site.channel)
        for question in self._questions():
            inquiry = question | {"hypotheses": [{"variable": "v0", "states": ["a"]}]}
            site.rpc(stub.Summarize, sensitivity_pb2.SummarizeRequest(inquiry=inquiry))

    def console(self, site):
        for address in self._addresses(view="sensitivity", target="v0", state="a"):
            site.http(address)


class _Ontology(Job):
    """Two disjoint trees of classes, and three classes that are in both."""

    usual, unit = 300, "classes"

    def make(self, count):
        pairs = [(n, 2 * self.rng.integers(n // 2) + n % 2) for n in range(2, count)]
        pairs += [(n, 1 - n % 2) for n in range(count - 3, count)]
        axioms = [f"Declaration(Class(:C{n}))" for n in range(count)] + ["DisjointClasses(:C0 :C1)"]
        axioms += [f"SubClassOf(:C{child} :C{parent})" for child, parent in pairs]
        lines = ["Prefix(:=<urn:example:kinds#>)", "Ontology(<urn:example:kinds>", *axioms, ")"]
        self.path = self.write("kinds.ofn", "\n".join(lines).encode())

    def _problem(self, hermit):
        return loading.load(hermit, [read_source(self.path)], [])

    def _input(self):
        return {"ontologies": [{"name": self.path.name, "content": self.path.read_bytes()}]}


class OntologyCheck(_Ontology):
    name = "ontology check"

    def call(self):
        with Hermit() as hermit:
            assert len(checking.explain(Theory(self._problem(hermit), hermit))) == 3

    def cli(self):
        return ["ontology", "check", self.path]

    def grpc(self, site):
        stub = ontology_pb2_grpc.OntologyServiceStub(site.channel)
        assert len(site.rpc(stub.Check, ontology_pb2.CheckRequest(input=self._input())).justifications) == 3

    def console(self, site):
        head = b'--x\r\nContent-Disposition: form-data; name="ontologies"; filename="kinds.ofn"\r\n\r\n'
        body = head + self.path.read_bytes() + b"\r\n--x--\r\n"
        site.http("/ontology", body, {"content-type": "multipart/form-data; boundary=x"})


class OntologyDiagnoses(_Ontology):
    """The leading diagnoses. The service lists them for a session, which it stores, with a first question."""

    name, usual, listed = "ontology diagnoses", 30, 9

    def call(self):
        with Hermit() as hermit:
            found, _, _ = Debugger(self._problem(hermit), hermit).diagnoses(Dialogue(), self.listed)
            assert len(found) == self.listed

    def cli(self):
        return ["ontology", "diagnoses", self.path, "--count", self.listed]

    def grpc(self, site):
        stub = ontology_pb2_grpc.OntologyServiceStub(site.channel)
        session = site.rpc(stub.StartSession, ontology_pb2.StartSessionRequest(input=self._input())).session
        request = ontology_pb2.ListRepairsRequest(session_id=session.id, count=self.listed)
        assert len(site.rpc(stub.ListRepairs, request).repairs) == self.listed
