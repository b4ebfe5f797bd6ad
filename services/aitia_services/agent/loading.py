"""Agents as the configuration describes them."""

from collections.abc import Sequence
from typing import cast

import aitia
from aitia.argumentation import CaseAgent, Policy
from aitia.argumentation.translation import Translator, Vocabulary
from aitia.errors import InputError, located, unknown
from aitia.models import BayesianNetwork
from aitia.names import fold
from aitia.ontology import alignments
from aitia.ontology.sources import read_source
from aitia_services.runtime.config import AgentConfig, ConfigFile


def load_agents(config: ConfigFile, names: Sequence[str] = ()) -> list[CaseAgent]:
    """The named agents, or all that have a model."""
    entries = config.content.agents
    agents = []
    with located(config.path):
        for name in dict.fromkeys(names) or [name for name, entry in entries.items() if entry]:
            if name not in entries:
                raise unknown("agent", name, entries)
            if (entry := entries[name]) is None:
                raise InputError(f"agents.{name} has no model, so it cannot run here")
            try:
                agents.append(_build(name, entry, config))
            except InputError as error:
                if error.file is None:
                    error.reason = f"agents.{name}: {error.reason}"
                raise
        # A shared reading may be for another agent's model, which can be checked only if all are here.
        everyone = len(agents) == len(entries)
        vocabulary = load_vocabulary(config)
        for agent in agents:
            for clash in Translator(agent, vocabulary).clashes:
                raise InputError(f"alignments: {clash} of agent {agent.name} would get one name")
            _check_observed(agent, agents if everyone else (), vocabulary)
    return agents


def load_everyone(config: ConfigFile) -> list[CaseAgent]:
    """For a coalition in one process, where each agent needs a model."""
    if not config.content.agents:
        raise InputError("no agents; list them under `agents`", file=config.path)
    return load_agents(config, list(config.content.agents))


def load_correspondences(config: ConfigFile) -> list[alignments.Correspondence]:
    names = config.content.alignments
    paths = map(config.resolve, [names] if isinstance(names, str) else names)
    return [cell for path in paths for cell in alignments.parse(read_source(path))]


def load_vocabulary(config: ConfigFile) -> Vocabulary:
    return Vocabulary(alignments.renaming(load_correspondences(config)))


def _build(name: str, entry: AgentConfig, config: ConfigFile) -> CaseAgent:
    model = aitia.load(config.resolve(entry.model))
    if not isinstance(model, BayesianNetwork):
        raise InputError(f"{entry.model} is not a Bayesian network")
    return with_model(name, entry, model)


def with_model(name: str, entry: AgentConfig, model: BayesianNetwork) -> CaseAgent:
    folded = {fold(variable): variable for variable in model.positions}

    def spelled(variable: str) -> str:
        return variable if variable in model else folded.get(fold(variable), variable)

    share: Policy | dict[str, Policy]
    if isinstance(entry.share, str):
        share = cast(Policy, entry.share.casefold())
    else:
        share = {
            spelled(variable): cast(Policy, policy.casefold()) for variable, policy in entry.share.items()
        }
    observes = None if entry.observes is None else map(spelled, entry.observes)
    return CaseAgent(name, model, observes, share, cause=entry.cause and spelled(entry.cause))


def _check_observed(agent: CaseAgent, coalition: Sequence[CaseAgent], vocabulary: Vocabulary) -> None:
    """Refuse a variable whose readings no model would use."""
    modelled = {vocabulary.name(variable) for user in coalition for variable in user.findings}
    for variable in agent.observes:
        for_others = variable in agent.shared and (not coalition or vocabulary.name(variable) in modelled)
        if variable not in agent.findings and not for_others:
            raise unknown("variable", variable, agent.findings, f"in agents.{agent.name}.observes")
