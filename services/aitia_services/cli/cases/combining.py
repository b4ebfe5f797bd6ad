"""`aitia learn --config`: a table of labelled cases becomes a coalition's combination."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from aitia import tables
from aitia.argumentation import CaseAgent, Coalition
from aitia.errors import InputError, unknown
from aitia.evaluation.rehearsal import Rehearsal, Schooling, rehearse
from aitia.learning.cases import Cases, from_sheet
from aitia.learning.learner import learn
from aitia.learning.origin import learnt_from
from aitia.names import fold
from aitia_services.agent.loading import load_everyone, load_vocabulary
from aitia_services.runtime.config import read_config


def load_coalition(path: Path, cause: str, out: Path) -> Coalition:
    """The agents that diagnose `cause`, without the combination that the file may name."""
    config = read_config(path)
    agents = load_everyone(config)
    models = [config.resolve(entry.model) for entry in config.content.agents.values() if entry]
    if out.exists() and any(map(out.samefile, [path, *models])):
        raise InputError("--out would overwrite the configuration or a model; name another file", file=out)
    settings, vocabulary = config.content.dialogue.rules(), load_vocabulary(config)
    if settings.conclusion != "linear":
        raise InputError(
            f"a combination refines the conclusion `linear`, not `{settings.conclusion}`", file=path
        )
    subjects = {agent.name: fold(vocabulary.name(agent.cause.name)) for agent in agents}
    if len(set(subjects.values())) > 1:
        names = [agent.cause.name for agent in agents]
        agents = [agent for agent in agents if subjects[agent.name] == fold(vocabulary.name(cause))]
        if not agents:
            raise unknown("cause variable", cause, names)
    return Coalition(agents, settings, vocabulary)


def read_for(coalition: Coalition, table: Path, cause: str) -> Cases:
    """The columns that the agents know, under their names, and as numbers where a model has bins."""
    sheet = tables.read(table, expect=[cause])
    known = dict.fromkeys(name for agent in coalition.agents for name in (*agent.observes, *agent.findings))
    found, target = {name: sheet.find(name) for name in known}, sheet.position(cause)
    headers = {name: sheet.header[at] for name, at in found.items() if at is not None and at != target}
    observed = [name for agent in coalition.agents for name in agent.observes]
    if headers.keys().isdisjoint(observed):
        raise InputError("no column is one that an agent observes", file=table)
    numeric = {name for agent in coalition.agents for name in agent.numeric}
    coded = [header for name, header in headers.items() if name not in numeric]
    cases = from_sheet(sheet, cause, columns=list(headers.values()), categorical=coded)
    if len(cases.cause.states) < 2:
        raise InputError(f"every case has the same {cause!r}; learning needs two causes or more", file=table)
    by_header = {column.name: column for column in cases.columns}
    absent = [f"No column for {name!r}; it counts as unobserved." for name in observed if name not in headers]
    columns = tuple(replace(by_header[header], name=name) for name, header in headers.items())
    return Cases(cases.cause, columns, (*cases.notes, *absent[:5]))


def rehearse_table(coalition: Coalition, cases: Cases, report: Callable[[float], None]) -> Rehearsal:
    pupils = [agent for agent in coalition.agents if learnt_from(agent.model, cases)]
    share = 1 / (len(pupils) + 1)
    schooled = {}
    for agent in pupils:
        learnt = learn(_own(agent, cases), report=lambda done: report(done * share))
        schooled[agent.name] = Schooling(learnt, np.arange(len(cases)))
    return rehearse(coalition, cases, schooled, lambda done: report(done * share))


def _own(agent: CaseAgent, cases: Cases) -> Cases:
    columns = tuple(column for column in cases.columns if column.name in agent.findings)
    return Cases(replace(cases.cause, name=agent.cause.name), columns)
