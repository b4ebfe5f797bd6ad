"""The alarm agents of one process: starting them, and keeping them up to date with their files."""

import asyncio
import logging
from collections.abc import Collection
from functools import partial

from aitia.errors import AitiaError, InputError
from aitia.topology.inventory import DEFAULT_DOMAIN
from aitia_api.v1 import alarm_pb2, incident_pb2
from aitia_api.v1.coalition_pb2 import Agent
from aitia_api.v1.incident_pb2_grpc import ConveningServiceStub
from aitia_services.agent.alarms import feeds, store
from aitia_services.agent.alarms.agent import AlarmAgent
from aitia_services.agent.alarms.desk import Desk
from aitia_services.agent.alarms.http import routes
from aitia_services.agent.alarms.knowledge import Knowledge, Sources, warm_up
from aitia_services.agent.alarms.liaison import Liaison
from aitia_services.agent.alarms.metrics import Metrics
from aitia_services.agent.alarms.service import AlarmServicer, CorrelationServicer
from aitia_services.agent.explaining.incidents import IncidentExplainer
from aitia_services.agent.learning.fragments import FragmentLearner
from aitia_services.agent.learning.service import Learner
from aitia_services.agent.membership import Membership
from aitia_services.runtime.host import Host
from aitia_services.runtime.leases import Tenure

_WATCH_SECONDS = 1.0

log = logging.getLogger(__name__)


def start(host: Host, learners: dict[str, Learner]) -> dict[str, Liaison]:
    """The agents by name. The result and `learners` gain the domains that a later topology adds."""
    config = host.config.content
    if not config.alarms.topology:
        # One agent still groups alarms, unless the process is for something else.
        alone = host.addresses["coalition"] == host.address and not config.agents
        if not (alone or (DEFAULT_DOMAIN in host.agents and DEFAULT_DOMAIN not in config.agents)):
            return {}
    return Fleet(host, learners).liaisons


class Fleet:
    def __init__(self, host: Host, learners: dict[str, Learner]):
        self._learners = learners
        self.liaisons: dict[str, Liaison] = {}
        self._agents: dict[str, AlarmAgent] = {}
        self._host, self._sources = host, Sources(host.config)
        self._signature = self._sources.signature()
        config = host.config.content
        self._modelled: Collection[str] = [name for name, entry in config.agents.items() if entry]
        known = self._sources.load(host.agents, self._modelled)
        if not known:
            return
        self._metrics = Metrics(host.metrics)
        for knowledge in known.values():
            self._add(knowledge)
        if config.alarms.topology:
            warm_up(next(iter(known.values())).library)
        desk = Desk(self._agents, any_name=not config.alarms.topology)
        servicer = AlarmServicer(desk, self.liaisons)
        host.router.add(alarm_pb2.DESCRIPTOR.services_by_name["AlarmService"], servicer)
        correlation = incident_pb2.DESCRIPTOR.services_by_name["CorrelationService"]
        host.router.add(correlation, CorrelationServicer(self.liaisons))
        host.routes += routes(desk, servicer)
        host.jobs.append(self._follow_files)

    def _add(self, knowledge: Knowledge) -> None:
        host, name = self._host, knowledge.domain
        if name in self._modelled:
            raise InputError(
                f"{name!r} is both a domain of the topology and an agent with a model; rename one"
            )
        host.peers.speak_for([name])
        database = host.database(f"agent-{name}", "alarms", store.MIGRATIONS)
        host.retain(database, store.expire)
        disclose, alertmanager = host.config.content.alarms.of(name)
        agent = AlarmAgent(knowledge, database, self._metrics)
        manager = ConveningServiceStub(host.peers.channel(host.addresses["coalition"]))
        liaison = Liaison(agent, manager, disclose)
        self._learners[name] = learner = FragmentLearner(host, agent)
        duties = [
            liaison.keep_reporting,
            liaison.keep_summoning,
            liaison.player.keep_replaying,
            liaison.player.keep_reconsidering,
            IncidentExplainer(host, agent).run,
            learner.steward.keep_learning,
        ]
        if consumer := host.consumer(database, "alarms", name):
            duties.append(partial(feeds.consume, agent, consumer))
        if alertmanager:
            duties.append(feeds.Reconciler(agent, alertmanager, host.config).run)

        async def serve(tenure: Tenure) -> None:
            loaded, part = asyncio.Event(), f"correlator {name}"
            async with asyncio.TaskGroup() as tasks:
                await host.readiness.set(part, "loading its state")
                try:
                    await liaison.begin(tenure)
                    tasks.create_task(agent.run(tenure, loaded))
                    await loaded.wait()
                finally:
                    await host.readiness.set(part, None)
                for duty in duties:
                    tasks.create_task(duty())

        entry = Agent(name=name, address=host.address, correlates=True, discloses=disclose)
        membership = Membership(host, entry, database)
        learner.steward.on_change = lambda version: membership.announce(version, learner.causes)
        host.jobs.append(partial(membership.run, serve, learner.steward.begin))
        host.cleanup.push_async_callback(agent.close)
        host.cleanup.push_async_callback(liaison.player.close)
        self._agents[name], self.liaisons[name] = agent, liaison

    async def _follow_files(self) -> None:
        seen = self._signature
        async with asyncio.TaskGroup() as tasks:
            while True:
                await asyncio.sleep(_WATCH_SECONDS)
                seen, earlier = await asyncio.to_thread(self._sources.signature), seen
                if self._signature != seen == earlier:  # one that is still being written is left alone
                    self._signature, jobs = seen, self._host.jobs
                    started = len(jobs)
                    await self._reload()
                    for job in jobs[started:]:  # of the domains that are new
                        tasks.create_task(job())

    async def _reload(self) -> None:
        try:
            known = await asyncio.to_thread(
                self._sources.load, self._host.agents, self._modelled, [*self._agents]
            )
            for name, knowledge in known.items():
                if name not in self._agents:
                    self._add(knowledge)
        except AitiaError as error:
            log.error("%s; going on with the files as they were", error)
            for agent in self._agents.values():
                # The reason may name any domain's devices, so it is for the log alone.
                agent.problems["model"] = (
                    "a changed topology, mapping or fragment file was refused; see the log"
                )
            return
        for name, knowledge in known.items():
            self._agents[name].problems.pop("model", None)
            self._agents[name].teach(knowledge)
