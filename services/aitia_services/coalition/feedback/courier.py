"""The manager's calls to the agents about learning. A lesson waits in the database until its agent has it."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, TypeVar

from grpc import StatusCode
from grpc.aio import AioRpcError
from prometheus_client import CollectorRegistry, Gauge

from aitia.errors import AitiaError
from aitia_api.channels import explain
from aitia_api.v1 import feedback_pb2 as pb
from aitia_services.coalition.feedback import store
from aitia_services.coalition.registry import Registry
from aitia_services.runtime import logs
from aitia_services.runtime.database import Database, StoreError
from aitia_services.runtime.events import woken
from aitia_services.runtime.rpc import Refusal

if TYPE_CHECKING:
    from aitia_api.v1.feedback_pb2_grpc import LearningServiceAsyncStub as Stub

_Answer = TypeVar("_Answer")

_LOOK_SECONDS = 1.0
_GATHER_SECONDS = 0.1  # between deliveries, so that verdicts in quick succession share one
_TEACH_SECONDS = 30.0
_FEW_LESSONS = 10
_MEANT = (StatusCode.FAILED_PRECONDITION, StatusCode.ABORTED)  # answers that are worded for the user

log = logging.getLogger(__name__)


class Courier:
    def __init__(self, database: Database, registry: Registry, metrics: CollectorRegistry):
        self.news = asyncio.Event()
        self._database, self._registry = database, registry
        self._delivering: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._failed: set[str] = set()  # the agents to which the last delivery failed
        self._awaited = Gauge(
            "aitia_feedback_awaited", "Agents that have yet to get a verdict.", registry=metrics
        )

    async def ask(self, agent: str, call: Callable[["Stub"], Awaitable[_Answer]]) -> _Answer:
        if (entry := self._registry.registered.get(agent)) is None:
            raise AitiaError(f"agent {agent} is not running")
        try:
            return await call(entry.learning)
        except AioRpcError as error:
            if error.code() in _MEANT:
                raise Refusal(error.code(), error.details() or "") from None
            raise AitiaError(f"agent {agent} does not answer ({explain(error)})") from None

    async def deliver(self, agent: str) -> None:
        """All that waits for an agent. Managers may do so at once, as a repeat changes nothing."""
        async with self._delivering[agent]:
            # An agent that ran out of time over its lessons would do so again with as many.
            most, more = _FEW_LESSONS if agent in self._failed else None, True
            while more:
                waiting, more = await self._database.read(partial(store.undelivered, agent))
                if lessons := waiting[:most]:
                    await self.ask(agent, partial(_teach, pb.TeachRequest(agent=agent, lessons=lessons)))
                    await self._database.write(partial(store.mark_delivered, agent, lessons))
                more |= len(lessons) < len(waiting)
            self._failed.discard(agent)

    async def run(self) -> None:
        """For ever. Each agent has a task of its own, so a silent one holds up no other."""
        async with asyncio.TaskGroup() as tasks:
            while True:
                with suppress(StoreError):
                    awaited = await self._database.read(store.awaited)
                    self._awaited.set(len(awaited))
                    for agent in self._registry.registered.keys() & awaited:
                        if self._delivering[agent].locked():
                            self.news.set()  # its delivery may have begun before the newest verdict
                        else:
                            tasks.create_task(self._try(agent))
                await asyncio.sleep(_GATHER_SECONDS)
                await woken(self.news, _LOOK_SECONDS)

    async def _try(self, agent: str) -> None:
        try:
            await self.deliver(agent)
        except AitiaError as error:
            self._failed.add(agent)
            logs.seldom(log, (agent, "teaching"), f"verdicts wait for {agent}: {error}")


async def _teach(request: pb.TeachRequest, stub: "Stub") -> None:
    await stub.Teach(request, timeout=_TEACH_SECONDS)
