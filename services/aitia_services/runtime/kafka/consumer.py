"""Consuming a topic so that each record takes effect exactly once.

The offsets live in the service's database, and move by compare-and-set in the transaction that stores what
the records produced. So a replica that has fallen behind another cannot write.

    async def handle(records: Sequence[Record], fence: Fence) -> None:
        rows, rejects = read(records)

        def store(connection: Connection) -> None:
            fence(connection, rejects)
            connection.execute(INSERT, rows)

        await database.write(store)

    if consumer := host.consumer(database, "alarms", agent):       # None without Kafka
        ...
        await consumer.run(handle, reload)                         # in the work of a lease, or as a job

It is correct without a lease, but replicas would then race for every batch.
"""

import logging
from collections.abc import Awaitable, Callable, Iterable, Sequence

import sqlalchemy as sa
from prometheus_client import CollectorRegistry, Counter, Gauge

from aitia.errors import AitiaError, InputError
from aitia_api.v1.kafka_pb2 import Reject
from aitia_services.runtime.database import BadData, Database, StoreError, execute, insert
from aitia_services.runtime.kafka.batches import UNREADABLE
from aitia_services.runtime.kafka.cluster import Kafka
from aitia_services.runtime.kafka.feed import Record, reading
from aitia_services.runtime.kafka.publication import Publication
from aitia_services.runtime.leases import Fenced
from aitia_services.runtime.outages import Backoff, Outages
from aitia_services.runtime.tables import OFFSETS

__all__ = ["Consumer", "ConsumerMetrics", "Fence", "Handle", "Record", "Reload"]

_KEPT_BYTES = 2**16
_KEPT_REASON = 2000
_O = OFFSETS.c
_ADVANCE = (
    OFFSETS.update()
    .where(_O.topic == sa.bindparam("t"), _O.partition == sa.bindparam("p"), _O.next == sa.bindparam("old"))
    .values(next=sa.bindparam("new"))
)

log = logging.getLogger(__name__)


class _Overtaken(AitiaError):
    """The stored offsets are not those that the batch follows."""


class Fence:
    """Call it once, inside the one transaction that stores what the batch produced."""

    def __init__(self, topic: str, moves: dict[int, tuple[int, int]], rejects: Publication):
        self.rejected: list[tuple[Record, str]] | None = None  # until it is called
        self._topic = topic
        self._moves = moves
        self._rejects = rejects

    def __call__(self, connection: sa.Connection, rejected: Iterable[tuple[Record, str]] = ()) -> None:
        """Advance the offsets, or raise. `rejected` has a reason for each useless record, or part."""
        for partition, (old, new) in sorted(self._moves.items()):
            move = {"t": self._topic, "p": partition, "old": old, "new": new}
            if not execute(connection, _ADVANCE, move).rowcount:
                raise _Overtaken(f"partition {partition} of {self._topic} has been read by another replica")
        self.rejected = list(rejected)
        reasons: dict[tuple[int, int], tuple[Record, list[str]]] = {}
        for record, reason in self.rejected:
            reasons.setdefault((record.partition, record.offset), (record, []))[1].append(reason)
        for record, texts in reasons.values():
            reject = Reject(
                topic=self._topic,
                partition=record.partition,
                offset=record.offset,
                reason="; ".join(texts)[:_KEPT_REASON].encode(errors="replace").decode(),
                key=record.key[:_KEPT_BYTES],
                value=record.value[:_KEPT_BYTES],
                truncated=max(len(record.key), len(record.value)) > _KEPT_BYTES,
            )
            place = f"{self._topic}/{record.partition}/{record.offset}"
            self._rejects.add(connection, place, place, reject)


Handle = Callable[[Sequence[Record], Fence], Awaitable[None]]
Reload = Callable[[], Awaitable[None]]


class ConsumerMetrics:
    def __init__(self, registry: CollectorRegistry):
        labels = ["agent", "topic"]
        self.records = Counter("aitia_kafka_records", "Records consumed.", labels, registry=registry)
        self.rejects = Counter(
            "aitia_kafka_rejects", "Records, or parts, rejected.", labels, registry=registry
        )
        self.lag = Gauge("aitia_kafka_lag", "Records not yet consumed.", labels, registry=registry)
        self.last = Gauge(
            "aitia_kafka_last_record_timestamp_seconds", "When a record last came.", labels, registry=registry
        )


class Consumer:
    """One agent's reader of one topic. Get it from `host.consumer`."""

    def __init__(
        self,
        kafka: Kafka,
        topic: str,
        agent: str,
        database: Database,
        rejects: Publication,
        outages: Outages,
        metrics: ConsumerMetrics,
    ):
        self.topic = topic
        self._kafka = kafka
        self._database = database
        self._rejects = rejects
        self._outages = outages
        self._part = f"reading {topic} for {agent or 'the manager'}"
        self._records = metrics.records.labels(agent, topic)
        self._rejected = metrics.rejects.labels(agent, topic)
        self._lag = metrics.lag.labels(agent, topic)
        self._last = metrics.last.labels(agent, topic)
        self._offsets: dict[int, int] = {}
        self._backoff = Backoff()

    async def run(self, handle: Handle, reload: Reload | None = None, limit: int = 2000) -> None:
        """For ever: give `handle` up to `limit` records at a time, merged across partitions by timestamp.

        Nothing more is fetched until it returns, so it applies back-pressure simply by waiting.

        `reload` must replace whatever is in memory with what the database holds. It is awaited before the
        first batch, and before the next one whenever `handle` has raised. The rest depends on the error:

        - `Fenced`, from a lease, ends this call, so that the lease can stand by.
        - `InputError`, `BadData` and any bug are blamed on the records. The batch is halved until the one at
          fault is alone, and that one is rejected.
        - Any other `AitiaError` or `OSError` is an outage. The records come again, after a back-off.
        """
        try:
            while True:
                try:
                    await self._follow(handle, reload, limit)
                except Fenced:
                    raise
                except (_Overtaken, StoreError):
                    await self._backoff.wait()
                except (AitiaError, OSError) as error:
                    await self._outages.report(self._part, error)
                    await self._backoff.wait()
        finally:
            self._lag.set(0)
            await self._outages.clear(self._part)

    async def _follow(self, handle: Handle, reload: Reload | None, limit: int) -> None:
        """Until Kafka goes away or the topic gains partitions."""
        partitions = await self._kafka.available(self.topic)
        # In this order: memory that is newer than the offsets misses the fence, while older would pass it.
        self._offsets = await self._database.write(lambda connection: self._load(connection, partitions))
        if reload:
            await reload()
        async with reading(self._kafka, self.topic, self._offsets) as feed:
            while self._kafka.partitions.get(self.topic) == partitions:
                if records := await feed.take(limit):
                    await self._deliver(records, handle, reload)
                self._lag.set(feed.lag())
                self._backoff.reset()
                await self._outages.clear(self._part)

    def _load(self, connection: sa.Connection, partitions: Sequence[int]) -> dict[int, int]:
        rows = [{"topic": self.topic, "partition": partition, "next": 0} for partition in partitions]
        connection.execute(insert(connection, OFFSETS).on_conflict_do_nothing(), rows)
        query = sa.select(_O.partition, _O.next).where(_O.topic == self.topic, _O.partition.in_(partitions))
        return {row.partition: row.next for row in connection.execute(query)}

    async def _deliver(self, records: Sequence[Record], handle: Handle, reload: Reload | None) -> None:
        ends = {record.partition: record.offset + 1 for record in records}
        fence = Fence(self.topic, {p: (self._offsets[p], end) for p, end in ends.items()}, self._rejects)
        try:
            for record in records:
                if UNREADABLE in record.headers:
                    raise InputError(record.headers[UNREADABLE].decode(errors="replace"))
            await handle(records, fence)
        except Exception as error:
            if isinstance(error, AitiaError | OSError | MemoryError) and not isinstance(
                error, InputError | BadData
            ):
                raise
            if reload:
                await reload()
            if len(records) > 1:
                await self._deliver(records[: len(records) // 2], handle, reload)
                await self._deliver(records[len(records) // 2 :], handle, reload)
                return
            reason = self._blame(records[0], error)
            await self._database.write(lambda connection: fence(connection, [(records[0], reason)]))
        if fence.rejected is None:  # the batch produced nothing to store
            await self._database.write(fence)
        self._offsets |= ends
        self._records.inc(len(records))
        self._last.set_to_current_time()
        if fence.rejected:
            self._rejected.inc(len(fence.rejected))
            first = fence.rejected[0][0]
            # The reason may quote private data, so it goes to the reject topic alone.
            log.warning(
                "%s: rejected %d, the first in partition %d at offset %d",
                *(self._part, len(fence.rejected), first.partition, first.offset),
            )

    def _blame(self, record: Record, error: Exception) -> str:
        if isinstance(error, AitiaError):
            return str(error)
        log.error("%s: partition %d, offset %d", self._part, record.partition, record.offset, exc_info=error)
        return f"internal error ({type(error).__name__}); see the server's log"
