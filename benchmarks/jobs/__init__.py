"""What `benchmarks.interfaces` times."""

from benchmarks.jobs.alarms import DiagnoseAlarms, Ingest, ListIncidents
from benchmarks.jobs.cases import DiagnoseCases, Feedback, Learn
from benchmarks.jobs.files import Check, Discover, Import
from benchmarks.jobs.models import Explain, Marginals, Mpe, OntologyCheck

JOBS = (
    *(Import, Check, DiagnoseAlarms, Ingest, DiagnoseCases, Learn, Discover),
    *(Marginals, Mpe, Explain, OntologyCheck, Feedback, ListIncidents),
)
