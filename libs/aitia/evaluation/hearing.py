"""What a coalition says on many rows of a table, as the arrays that a combination reads.

Where the course of a dialogue is known beforehand, one batch of queries per agent gives the same testimony
many times faster.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from aitia.argumentation import CaseAgent, Coalition, Readings, fusion
from aitia.argumentation.evidence import position
from aitia.argumentation.testimony import FLOOR, TINY, Docket
from aitia.arrays import Bools, Floats, Ints
from aitia.errors import InputError
from aitia.learning.cases import Amounts, Cases, Column, Report
from aitia.models import Table, Variable

# A coalition, the rows of the table that it is shown, and which of each row's findings are hidden.
Sitting = tuple[Coalition, Ints, Bools]

_UNOBSERVED, _STRANGE = -1, -2


def readings(cases: Cases, hidden: Bools) -> Iterator[tuple[Readings, list[int]]]:
    """Each distinct case, with the rows that look like it. A dialogue depends on the readings alone."""
    names = [column.name for column in cases.columns]
    cells = np.array([column.cells() for column in cases.columns], object).T
    alike: dict[tuple[str, ...], list[int]] = {}
    for row, shown in enumerate(np.where(hidden, "", cells).tolist()):
        alike.setdefault(tuple(shown), []).append(row)
    return ((dict(zip(names, shown, strict=True)), rows) for shown, rows in alike.items())


def hear(
    cases: Cases, sittings: Sequence[Sitting], report: Report = lambda done: None
) -> tuple[Docket, Ints]:
    """The testimony on each row on which any was given, and those rows."""
    dockets, batched, said, argued = [], [], [], []
    total = sum(len(rows) for _, rows, _ in sittings)
    for coalition, rows, hidden in sittings:
        if predictable(coalition):
            docket, plain = _batch(coalition, cases.take(rows), hidden)
            dockets.append(docket.take(np.flatnonzero(plain)))
            batched += rows[plain].tolist()
            report(np.count_nonzero(plain) / total)
            rows, hidden = rows[~plain], hidden[~plain]
        for case, alike in readings(cases.take(rows), hidden):
            result = coalition.diagnose(case)
            for testimony in fusion.testimonies(result.arguments, result.evidence)[:1]:
                said += [testimony] * len(alike)
                argued += rows[alike].tolist()
            report(len(alike) / total)
    if said:
        dockets.append(Docket.of(said))
    if not dockets:
        raise InputError("no agent gave an answer in any case")
    return Docket.joined(dockets), np.array(batched + argued, np.int64)


def sharing(coalition: Coalition) -> bool:
    return all(agent.shared.issuperset(agent.observes) for agent in coalition.agents)


def predictable(coalition: Coalition) -> bool:
    """Whether all answer alike for the same causes: each from its own readings, or each from everyone's."""
    agents, first = coalition.agents, coalition.agents[0].cause
    observed = [name for agent in agents for name in agent.observes]
    if sharing(coalition):
        simple = all(agent.findings.keys() >= set(observed) for agent in agents)
    else:
        simple = len(set(observed)) == len(observed) and not any(agent.shared for agent in agents)
    return simple and all(
        not (agent.probe or coalition.translators[agent.name].vocabulary)
        and (agent.cause.name, agent.cause.states) == (first.name, first.states)
        and _allows_all(agent)
        for agent in agents
    )


def _allows_all(agent: CaseAgent) -> bool:
    tables = (factor for factor in agent.model.factors if factor.child.role != "hidden")
    return all(isinstance(table, Table) and table.values.all() for table in tables)


def _batch(coalition: Coalition, cases: Cases, hidden: Bools) -> tuple[Docket, Bools]:
    """The testimony, and the rows for which it holds: not where a shared reading is strange to a model."""
    agents, shared = sorted(coalition.agents, key=lambda agent: agent.name), sharing(coalition)
    everything = {name for agent in agents for name in agent.observes}
    states = [_evidence(a, everything if shared else set(a.observes), cases, hidden) for a in agents]
    beliefs = np.stack(list(map(_beliefs, agents, states)), axis=1)
    priors = np.broadcast_to([agent.prior.belief.weights for agent in agents], beliefs.shape)
    opinions = beliefs if shared else priors
    ratios = np.ones_like(beliefs) if shared else beliefs / priors
    docket = Docket(
        tuple(agent.name for agent in agents),
        agents[0].cause.states,
        np.ones(beliefs.shape[::2], bool),
        np.ones(beliefs.shape[:2], bool),
        np.column_stack([(own >= 0).any(axis=1) for own in states]),
        np.log(np.maximum(opinions, TINY)),
        np.log(np.maximum(ratios, FLOOR * ratios.max(axis=2, keepdims=True))),
        np.empty((0, beliefs.shape[2])),
        np.empty((0, 3), np.int64),
        (states[0] >= 0).sum(axis=1) * shared,
    )
    strange = np.any([(own == _STRANGE).any(axis=1) for own in states], axis=0)
    return docket, ~(strange & shared)


def _evidence(agent: CaseAgent, names: set[str], cases: Cases, hidden: Bools) -> Ints:
    """The state of each of the model's variables in each row."""
    model = agent.model
    states = np.full((len(cases), len(model.variables)), _UNOBSERVED, np.int64)
    for column, unseen in zip(cases.columns, hidden.T, strict=True):
        if column.name in names and column.name in agent.findings:
            found = _states(model[column.name], column)
            states[:, model.position(column.name)] = np.where(unseen, _UNOBSERVED, found)
    return states


def _states(variable: Variable, column: Column) -> Ints:
    if isinstance(column, Amounts):
        if variable.cuts is not None:
            return column.bins(variable.cuts)
        distinct, codes = np.unique(column.cells(), return_inverse=True)
        names, codes = distinct.tolist(), np.where(np.isnan(column.values), -1, codes)
    else:
        names, codes = column.states, column.codes
    found = [position(variable, name) for name in names]
    return np.array([*(_STRANGE if at is None else at for at in found), _UNOBSERVED], np.int64)[codes]


def _beliefs(agent: CaseAgent, states: Ints) -> Floats:
    states = np.maximum(states, _UNOBSERVED)
    whole_rows = states.view(f"V{states.itemsize * states.shape[1]}")[:, 0]
    _, firsts, kinds = np.unique(whole_rows, return_index=True, return_inverse=True)
    return agent.engine.batch(states[firsts], [agent.cause.name]).array(agent.cause.name)[kinds]
