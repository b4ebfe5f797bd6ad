"""What `benchmarks.interfaces` times."""

from benchmarks.jobs.alarms import DiagnoseAlarms, Ingest, ListIncidents
from benchmarks.jobs.cases import DiagnoseCases, Feedback, Learn
from benchmarks.jobs.files import Check, Convert, Discover, Evaluate, Import, Simulate
from benchmarks.jobs.models import Explain, Marginals, Mpe, OntologyCheck, OntologyDiagnoses

JOBS = (
    *(Import, Check, Simulate, DiagnoseAlarms, Ingest, DiagnoseCases, Learn, Evaluate, Discover),
    *(Convert, Marginals, Mpe, Explain, OntologyCheck, OntologyDiagnoses, Feedback, ListIncidents),
)
