"""The agents that a case invites."""

import asyncio
import itertools
import logging
from collections.abc import Iterable
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

from grpc.aio import AioRpcError

from aitia.argumentation import Member
from aitia.argumentation.agents import check_name
from aitia.errors import TooLarge
from aitia_api.v1.agent_pb2 import GreetRequest
from aitia_api.v1.agent_pb2_grpc import AgentServiceStub
from aitia_api.v1.coalition_pb2 import Agent
from aitia_api.v1.feedback_pb2_grpc import LearningServiceStub
from aitia_services.coalition.store import CoalitionStore
from aitia_services.runtime.database import StoreError
from aitia_services.runtime.rpc import Peers

if TYPE_CHECKING:
    from aitia_api.v1.agent_pb2_grpc import AgentServiceAsyncStub
    from aitia_api.v1.feedback_pb2_grpc import LearningServiceAsyncStub

MAX_AGENTS = 1000
_REFRESH_SECONDS = 1.0
_GREET_SECONDS = 2.0

log = logging.getLogger(__name__)


class Registration(NamedTuple):
    agent: Agent
    member: Member
    stub: "AgentServiceAsyncStub"
    learning: "LearningServiceAsyncStub"


class Registry:
    """An agent that dies stays registered, and one that is `expected` counts even when it is not.

    Dropping either would make a diagnosis without its findings look complete.
    """

    def __init__(self, store: CoalitionStore, peers: Peers, expected: Iterable[str], replicated: bool):
        """Unless other managers share the store, an agent inside this process leaves no record in it."""
        self.registered: dict[str, Registration] = {}
        self._store = store
        self._peers = peers
        self._expected = frozenset(expected)
        self._replicated = replicated
        self._inside: dict[str, Agent] = {}
        self._readings = itertools.count(1)
        self._applied = 0

    async def refresh(self) -> None:
        """Learn of the agents that came, moved or left through any manager."""
        reading = next(self._readings)
        agents = await self._store.agents() | self._inside
        if reading < self._applied:
            return
        self._applied = reading
        before = {entry.agent.address for entry in self.registered.values()}
        for name in self.registered.keys() - agents.keys():
            del self.registered[name]
            log.info("agent %s left", name)
        for name, agent in agents.items():
            if name not in self.registered or self.registered[name].agent != agent:
                if name not in self.registered or self.registered[name].agent.address != agent.address:
                    log.info("agent %s is at %s", name, agent.address)
                self._enter(agent)
        for address in before - {agent.address for agent in agents.values()}:
            self._peers.forget(address)

    async def follow(self) -> None:
        """For ever: keep up with the other managers between cases."""
        while True:
            with suppress(StoreError):
                await self.refresh()
            await asyncio.sleep(_REFRESH_SECONDS)

    def known(self) -> frozenset[str]:
        return self._expected.union(self.registered)

    async def greeted(self, name: str) -> Agent:
        """Its entry, with whether it answers now."""
        agent = Agent(name=name)
        if entry := self.registered.get(name):
            agent.CopyFrom(entry.agent)
            with suppress(AioRpcError):
                await entry.stub.Greet(GreetRequest(agent=name), timeout=_GREET_SECONDS)
                agent.reachable = True
        return agent

    def invited(self, *others: str) -> list[Member]:
        """To a case of findings, in which agents that correlate alarms have no say."""
        correlating = {name for name, entry in self.registered.items() if entry.agent.correlates}
        names = sorted(self._expected.union(self.registered, others) - correlating)
        return [self.registered[name].member if name in self.registered else Member(name) for name in names]

    async def register(self, agent: Agent) -> None:
        check_name(agent.name)
        agent.address, agent.reachable = self._peers.checked(agent.address), False
        old = self.registered.get(agent.name)
        if old is None and len(self.registered) >= MAX_AGENTS:
            raise TooLarge(f"more than the limit of {MAX_AGENTS:,} agents")
        if self._peers.failing(agent.address):
            self._reconnect(agent.address)
        if old is not None and old.agent == agent:
            return
        if agent.address == self._peers.own_address and not self._replicated:
            await self._store.remove_agent(agent.name)
            self._inside[agent.name] = agent
        else:
            await self._store.put_agent(agent)
            self._inside.pop(agent.name, None)
        await self.refresh()

    async def remove(self, name: str, address: str = "") -> None:
        check_name(name)
        await self._store.remove_agent(name, address)
        if address in ("", self._peers.own_address):
            self._inside.pop(name, None)
        await self.refresh()

    def _enter(self, agent: Agent) -> None:
        member = Member(agent.name, frozenset(agent.observes), agent.probes)
        channel = self._peers.channel(agent.address, agent.name)
        stubs = AgentServiceStub(channel), LearningServiceStub(channel)
        self.registered[agent.name] = Registration(agent, member, *stubs)

    def _at(self, address: str) -> list[Agent]:
        return [entry.agent for entry in self.registered.values() if entry.agent.address == address]

    def _reconnect(self, address: str) -> None:
        """An agent that has just spoken is up, so the next case need not wait out a back-off."""
        self._peers.forget(address)
        for agent in self._at(address):
            self._enter(agent)
