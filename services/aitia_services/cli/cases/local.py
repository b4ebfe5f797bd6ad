"""Diagnosing a table with agents in this process."""

import shlex
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from aitia.argumentation import Absence, CaseAgent, Coalition, Diagnosis, Readings
from aitia.learning.origin import cases_behind
from aitia_services.agent.loading import load_everyone, load_vocabulary
from aitia_services.cli import output
from aitia_services.cli.cases.outcomes import Outcome
from aitia_services.cli.cases.table import CaseTable, Row
from aitia_services.runtime import wire
from aitia_services.runtime.config import read_config

if TYPE_CHECKING:
    from aitia.sensitivity.briefs import Brief


def diagnose_locally(config_path: Path, cases: Path, show: Callable[[Outcome], None], explain: bool) -> None:
    config = read_config(config_path)
    agents = load_everyone(config)
    coalition = Coalition(agents, config.content.dialogue.settings(), load_vocabulary(config))
    observed = list(dict.fromkeys(name for agent in agents for name in agent.observes))
    table = CaseTable(cases, observed, {name for agent in agents for name in agent.numeric})
    with output.progress("Diagnosing", len(table)) as advance:
        for row in table:
            show(_outcome(coalition, row, explain))
            advance()
    if _could_combine(coalition):
        output.note(
            "These agents keep their readings private, and have not learnt what their domains show only "
            "together. If you have past cases with all their columns, you may get fewer errors with:\n"
            f"  aitia learn CASES.csv --cause {shlex.quote(agents[0].cause.name)} "
            f"--config {shlex.quote(str(config_path))} --out combination.json"
        )


def _could_combine(coalition: Coalition) -> bool:
    """Only rows that span the domains can teach a combination, and a model that was learnt hints at some."""
    settings = coalition.settings
    private = [a for a in coalition.agents if not a.shared.issuperset(a.observes) and cases_behind(a.model)]
    return len(private) > 1 and settings.conclusion == "linear" and not settings.combination.variables


def _own(agent: CaseAgent, readings: Readings) -> dict[str, str]:
    return {name: readings[name] for name in agent.observes if name in readings}


def _known(coalition: Coalition, agent: CaseAgent, row: Row, result: Diagnosis) -> dict[str, str]:
    return _own(agent, row.readings) | coalition.translators[agent.name].readings(result.evidence)


def _outcome(coalition: Coalition, row: Row, explain: bool) -> Outcome:
    result = coalition.diagnose(row.readings, f"line-{row.line}")
    diagnosis = wire.put_diagnosis(result)
    wire.put_transcript(result, diagnosis, {})
    unknown = [(agent.name, agent.interpret(_own(agent, row.readings))[1]) for agent in coalition.agents]
    clashes = [
        (agent.name, agent.clash(_known(coalition, agent, row, result)))
        for agent in coalition.agents
        if result.missing.get(agent.name) is Absence.IMPOSSIBLE_EVIDENCE
    ]
    briefs = list(_briefs(coalition, row, result)) if explain else []
    return Outcome(row.line, diagnosis, unknown, clashes, briefs)


def _briefs(coalition: Coalition, row: Row, result: Diagnosis) -> Iterator["Brief"]:
    from aitia.argumentation.explaining import explain_case

    for agent in coalition.agents:
        causes = ((c.variable, c.cause, c.probability) for c in result.causes)
        conclusion = coalition.translators[agent.name].conclusion(causes)
        if agent.name in result.participants and any(map(conclusion.get, agent.cause.states)):
            yield explain_case(agent, result.case, _known(coalition, agent, row, result), conclusion)
