"""One domain's alarm agent. Work runs on its own thread, in groups that share a commit."""

import asyncio
import logging
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, TypeVar

import sqlalchemy as sa
from grpc import StatusCode
from grpc.aio import AioRpcError
from msgspec.msgpack import encode

from aitia.alarms.records import Batch
from aitia.errors import AitiaError
from aitia.incidents.records import Summons
from aitia_api.channels import explain
from aitia_services.agent.alarms import lanes, store
from aitia_services.agent.alarms.knowledge import Knowledge
from aitia_services.agent.alarms.live import Commit, Live, Receipt, pages_in
from aitia_services.agent.alarms.metrics import Metrics
from aitia_services.agent.alarms.store import Backlog
from aitia_services.runtime import logs
from aitia_services.runtime.database import Database, StoreError
from aitia_services.runtime.events import woken
from aitia_services.runtime.leases import Fenced, Tenure
from aitia_services.runtime.outages import Backoff
from aitia_services.runtime.rpc import Refusal
from aitia_services.runtime.threads import Threads

_Result = TypeVar("_Result")
Also = Callable[[sa.Connection], None]

MAX_WAITING = 200_000  # records
MAX_RECORDED = 1_000_000
_TICK_SECONDS = 5.0  # for the lifecycle's own timers, which `Correlator.due` leaves out
_COMPACT_BYTES = 2**25

log = logging.getLogger(__name__)


class Busy(Refusal):
    """Nothing was stored, or it is safe to send it again."""

    def __init__(self, reason: str):
        super().__init__(StatusCode.UNAVAILABLE, f"{reason}; send it again")


class _Job(NamedTuple):
    work: Callable[[Live, float], Any]
    records: int
    also: Also | None
    done: asyncio.Future[Any]


class AlarmAgent:
    def __init__(self, knowledge: Knowledge, database: Database, metrics: Metrics):
        self.name = name = knowledge.domain
        self.knowledge, self.taught = knowledge, time.time()
        self.database = database
        self.live: Live | None = None  # while this replica owns the domain
        self.backlog = Backlog()
        self.problems: dict[str, str] = {}
        self.summonses: dict[str, Summons] = {}  # the newest of each case
        # Each wakes one of the agent's duties.
        self.summoned, self.recorded = asyncio.Event(), asyncio.Event()
        self.to_report, self.to_explain = asyncio.Event(), asyncio.Event()
        self._metrics, self._unmatched = metrics, metrics.unmatched.labels(name)
        self._thread = Threads(f"correlator-{name}")
        self._tenure: Tenure | None = None
        self._jobs: list[_Job] = []
        self._waiting = 0
        self._wake = asyncio.Event()
        self._stored = self._compacted = 0  # bytes of checkpoints
        started = time.time()
        metrics.owner.labels(name).set_function(lambda: self.live is not None)
        metrics.queue.labels(name).set_function(lambda: self._waiting)
        metrics.recorded.labels(name).set_function(lambda: self.backlog.records)
        metrics.lag.labels(name).set_function(lambda: self.live.tally.totals.lag if self.live else 0)
        metrics.silence.labels(name).set_function(
            lambda: time.time() - (self.live.tally.totals.last_record or started) if self.live else 0
        )
        for outcome in ("raised", "rejected"):
            metrics.records.labels(name, outcome)

    @property
    def full(self) -> bool:
        return self.backlog.records >= MAX_RECORDED

    def teach(self, knowledge: Knowledge) -> None:
        """Go on with a new topology, mapping or fragments."""
        if knowledge.version != self.knowledge.version:
            self.knowledge, self.taught = replace(knowledge, shelf=self.knowledge.shelf), time.time()
            self._wake.set()
            log.info("agent %s takes a new model, %s", self.name, knowledge.version)

    def revised(self) -> None:
        """Call it once revisions of incidents are committed."""
        self.to_report.set()
        self.to_explain.set()

    def manager_failed(self, part: str, error: AioRpcError) -> None:
        problem = self.problems[part] = f"the coalition manager failed ({explain(error)})"
        logs.seldom(log, (self.name, part), f"agent {self.name}, {part}: {problem}; trying again")

    def require_live(self) -> Live:
        if self.live is None:
            raise Busy(f"the agent of {self.name} is starting, stopping or standing by here")
        return self.live

    async def take(self, batch: Batch, also: Also | None = None) -> Receipt:
        """Returns once the batch is committed, in one transaction with `also`."""
        if self._waiting >= MAX_WAITING or self._overflows(batch):
            self._metrics.overloads.labels(self.name).inc()
            raise Busy(f"the agent of {self.name} is overloaded")
        receipt = await self.change(lambda live, now: live.take(batch, now), len(batch.alarms), also)
        for outcome, records in receipt.counts.items():
            self._metrics.records.labels(self.name, outcome).inc(records)
        self._unmatched.inc(receipt.unmatched)
        return receipt

    async def change(
        self, work: Callable[[Live, float], _Result], records: int = 0, also: Also | None = None
    ) -> _Result:
        """Run `work` on the correlator's thread, and commit what it changes."""
        if self._tenure is None:
            self.require_live()
        job = _Job(work, records, also, asyncio.get_running_loop().create_future())
        self._jobs.append(job)
        self._waiting += records
        self._wake.set()
        result: _Result = await job.done
        return result

    async def consult(self, work: Callable[[Live], _Result]) -> _Result:
        """Run `work` on the correlator's thread. What it changes goes with the next commit."""
        return await self._thread.run(work, self.require_live())

    async def write(self, work: Callable[[sa.Connection], _Result]) -> _Result:
        """A transaction that only the domain's owner can commit."""
        if (tenure := self._tenure) is None:
            raise Busy(f"the agent of {self.name} is standing by here")

        def fenced(connection: sa.Connection) -> _Result:
            tenure.check(connection)
            return work(connection)

        return await self.database.write(fenced)

    async def run(self, tenure: Tenure, loaded: asyncio.Event) -> None:
        """For the length of a tenure. After any failure, memory is replaced by what the store holds."""
        self._tenure, backoff = tenure, Backoff()
        try:
            while True:
                try:
                    await self._load()
                    loaded.set()
                    while self.live and self.live.knowledge is self.knowledge:
                        await self._cycle(self.live)
                        backoff.reset()
                except (Fenced, StoreError):
                    raise
                except Exception as error:
                    self.live = None
                    if not isinstance(error, AitiaError):
                        log.exception("the correlator of %s failed, and starts again", self.name)
                    await backoff.wait()
        finally:
            self._tenure = self.live = None
            self._fail(self._jobs, Busy(f"the agent of {self.name} has stopped here"))
            self._jobs, self._waiting = [], 0

    async def close(self) -> None:
        await self._thread.close()

    def _overflows(self, batch: Batch) -> bool:
        """A full recording turns away only what would add to it."""
        if not self.full:
            return False
        return not all(lanes.current(sorted(batch.alarms, key=lambda alarm: alarm.time), time.time()))

    async def _load(self) -> None:
        rows, _, self._stored = await self.database.read(store.checkpoint)
        takes, _ = await self.database.read(store.recording)
        self.backlog = await self.database.read(store.backlog)
        self._compacted = sum(map(len, rows.values()))
        pages = await self.database.read(partial(store.pages_after, pages_in(rows)))
        self.live = await self._thread.run(Live, self.knowledge, rows, takes, pages, time.time())
        self._wake.set()
        self.recorded.set()
        self.revised()

    async def _cycle(self, live: Live) -> None:
        await woken(self._wake, min(live.due - time.time(), _TICK_SECONDS))
        jobs, self._jobs = self._jobs, []
        try:
            results, commit = await self._thread.run(_work, live, jobs)
            extras = [job.also for job in jobs if job.also]
            if commit.change or commit.pages or commit.news or commit.takes or extras:
                await self._commit(commit, extras)
        except BaseException as error:
            # Only a job that was alone can be blamed for a fault.
            blamed = isinstance(error, Exception) and (len(jobs) == 1 or isinstance(error, StoreError))
            self._fail(jobs, error if blamed else Busy(f"the agent of {self.name} could not store it"))
            raise
        finally:
            self._waiting -= sum(job.records for job in jobs)
        for job, result in zip(jobs, results, strict=True):
            if not job.done.done():
                (job.done.set_exception if isinstance(result, Refusal) else job.done.set_result)(result)
        for summons in commit.summonses:
            self.summonses[summons.case.rpartition("/")[0]] = summons
            self.summoned.set()
        if self._stored > 3 * self._compacted + _COMPACT_BYTES:
            await self._compact()

    async def _commit(self, commit: Commit, extras: list[Also]) -> None:
        def work(connection: sa.Connection) -> Backlog:
            for also in extras:
                also(connection)
            if commit.change:
                store.append(connection, commit.change)
            store.note(connection, commit.pages)
            store.put(connection, commit.news)
            return store.record(connection, commit.takes) if commit.takes else Backlog()

        added = await self.write(work)
        self._stored += len(commit.change)
        if commit.news:
            self.revised()
        if added.takes:
            old = self.backlog
            self.backlog = Backlog(
                old.takes + added.takes,
                old.records + added.records,
                old.unplayed + added.takes,
                added.received,
            )
            self.recorded.set()

    async def _compact(self) -> None:
        rows, last, _ = await self.database.read(store.checkpoint)
        whole = encode(rows)
        await self.write(lambda connection: store.compact(connection, whole, last))
        self._stored = self._compacted = len(whole)

    @staticmethod
    def _fail(jobs: list[_Job], error: BaseException) -> None:
        for job in jobs:
            if not job.done.done():
                job.done.set_exception(error)


def _work(live: Live, jobs: list[_Job]) -> tuple[list[Any], Commit]:
    """A job raises a `Refusal` only before it has changed anything."""
    now, results = time.time(), []
    live.catch_up()
    for job in jobs:
        try:
            results.append(job.work(live, now))
        except Refusal as refusal:
            results.append(refusal)
    return results, live.flush(now)
