"""One active owner per name among the replicas that share a database.

Holding a lease proves nothing by itself, since a paused owner wakes up and carries on. So each owner gets a
token, and checks it inside every transaction that writes what the lease protects.

    async def own(tenure: Tenure) -> None:
        state = await database.read(load)           # memory from an earlier tenure is stale
        ...
        await database.write(lambda connection: (tenure.check(connection), store(connection)))

    host.jobs.append(partial(host.lease(database, "correlator").run, own))
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import sqlalchemy as sa

from aitia.errors import AitiaError
from aitia_services.runtime.database import NOW, Database, StoreError, execute, insert
from aitia_services.runtime.outages import Backoff
from aitia_services.runtime.tables import LEASES

_L = LEASES.c
_RELEASE_SECONDS = 2.0
_RENEW = (
    LEASES.update()
    .where(_L.name == sa.bindparam("lease"), _L.token == sa.bindparam("mine"))
    .values(expires=NOW + sa.bindparam("seconds"))
)
_HOLDER = sa.select(_L.holder).where(_L.name == sa.bindparam("lease"), _L.expires > NOW)

log = logging.getLogger(__name__)


class Fenced(AitiaError):
    """Another replica has taken over. The transaction is rolled back, and what is in memory is stale."""


@dataclass(frozen=True)
class Tenure:
    """One spell of ownership."""

    name: str
    token: int  # higher than that of every earlier tenure
    seconds: float

    def check(self, connection: sa.Connection) -> None:
        """Raise `Fenced` unless this is still the owner. Otherwise none can take over before the commit.

        Call it first in the transaction. It also renews the lease.
        """
        renewal = {"lease": self.name, "mine": self.token, "seconds": self.seconds}
        if not execute(connection, _RENEW, renewal).rowcount:
            raise Fenced(f"another replica has taken over {self.name}")


Work = Callable[[Tenure], Coroutine[Any, Any, None]]


async def _blaming_the_loss(work: Work, tenure: Tenure) -> None:
    """When one task of a group ends the tenure, others may be refused before they are cancelled."""
    try:
        await work(tenure)
    except ExceptionGroup as group:
        loss, rest = group.split((Fenced, StoreError))
        if loss and rest and not rest.split(AitiaError)[1]:
            raise loss from None
        raise


class Lease:
    def __init__(self, database: Database, name: str, holder: str, seconds: float):
        self.tenure: Tenure | None = None  # while this process believes itself the owner
        self._database = database
        self._name = name
        self._holder = holder
        self._seconds = seconds

    async def run(self, work: Work, standing_by: Callable[[], Awaitable[None]] | None = None) -> None:
        """For ever: stand by, and run `work` whenever the lease is free. Or else `standing_by` is awaited.

        `work` is cancelled when the lease is lost. If it raises `Fenced` or `StoreError`, even from a task
        group, it starts afresh in a new tenure: a commit that failed may have happened all the same.
        """
        backoff = Backoff()
        while True:
            try:
                if not await self.attempt(partial(_blaming_the_loss, work)):
                    backoff.reset()
                    if standing_by:
                        await standing_by()
                await asyncio.sleep(self._seconds / 12)
            except* Fenced:
                log.warning("%s: another replica has taken over %s", self._database.name, self._name)
            except* StoreError:
                await backoff.wait()  # the database's own watch says what is wrong

    async def attempt(self, work: Work) -> bool:
        """Run `work` once, if the lease is free, and then give the lease up. Says whether it ran."""
        if await self.holder() is not None:
            return False
        token = await self._database.write(self._take)
        if token is None:
            return False
        self.tenure = tenure = Tenure(self._name, token, self._seconds)
        tasks = [asyncio.create_task(work(tenure)), asyncio.create_task(self._renew(tenure))]
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            for task in done:
                task.result()
        finally:
            self.tenure = None
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
            await self._release(tenure)
        return True

    async def holder(self) -> str | None:
        """The gRPC address of the present owner, if there is one."""
        rows = await self._database.look_up(_HOLDER, {"lease": self._name})
        return str(rows[0][0]) if rows else None

    def _take(self, connection: sa.Connection) -> int | None:
        mine = {"holder": self._holder, "expires": NOW + self._seconds}
        token: int | None = connection.scalar(
            insert(connection, LEASES)
            .values(name=self._name, token=1, **mine)
            .on_conflict_do_update(
                index_elements=["name"], set_={"token": _L.token + 1, **mine}, where=_L.expires <= NOW
            )
            .returning(_L.token)
        )
        return token

    async def _renew(self, tenure: Tenure) -> None:
        while True:
            await asyncio.sleep(self._seconds / 3)
            # An owner that cannot reach the database cannot write either, so it may wait and see.
            with suppress(StoreError):
                await self._database.write(tenure.check)

    async def _release(self, tenure: Tenure) -> None:
        """Spare the standby its wait. A new token shuts out whatever this tenure still has under way."""
        mine = (_L.name == tenure.name) & (_L.token == tenure.token)
        release = LEASES.update().where(mine).values(expires=0, token=tenure.token + 1)
        with suppress(StoreError, TimeoutError):
            async with asyncio.timeout(_RELEASE_SECONDS):
                await self._database.write(lambda connection: connection.execute(release).close())
