"""Every partition of a topic as one stream, in the order of the records' timestamps."""

import heapq
import logging
import time
from collections import deque
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import NamedTuple

from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.errors import OffsetOutOfRangeError

from aitia_services.runtime.kafka.batches import guard_decoding
from aitia_services.runtime.kafka.cluster import Kafka, reported, stop

_BATCH_BYTES = 8 * 2**20
_WAIT_MS = 2000
# How long a broker may hold a fetch. A wait for quiet partitions delays the busy ones of the same broker.
_BUSY_FETCH_MS, _IDLE_FETCH_MS = 100, 4000
_LAGGARD_SECONDS = 2.0  # how long a partition that is behind may hold up the others

log = logging.getLogger(__name__)


class Record(NamedTuple):
    value: bytes
    key: bytes
    headers: Mapping[str, bytes]  # by name in lower case
    partition: int
    offset: int
    time: float  # Unix seconds, as stamped by the producer or the broker


class Feed:
    """It holds at most two fetches per partition, and fetches only as its records are taken."""

    def __init__(self, client: AIOKafkaConsumer, positions: dict[TopicPartition, int]):
        self._client = client
        self._positions = positions  # of the next record to fetch
        self._queues: dict[TopicPartition, deque[Record]] = {partition: deque() for partition in positions}
        self._stalled: set[TopicPartition] = set()

    def lag(self) -> int:
        return sum(len(queue) + (self._unfetched(p) or 0) for p, queue in self._queues.items())

    async def take(self, limit: int) -> list[Record]:
        """The next records, or none after a short wait."""
        with reported():
            await self._fill()
        heads = [(queue[0].time, p) for p, queue in self._queues.items() if queue]
        heapq.heapify(heads)
        batch: list[Record] = []
        room = _BATCH_BYTES
        while heads and len(batch) < limit and room > 0:
            partition = heads[0][1]
            queue = self._queues[partition]
            batch.append(queue.popleft())
            room -= len(batch[-1].value)
            if queue:
                heapq.heapreplace(heads, (queue[0].time, partition))
            elif self._unfetched(partition):
                break  # its next record may be older than any of the others
            else:
                heapq.heappop(heads)
        # While all are quiet, one fetch waits for them all, and returns as soon as any has a record.
        self._client._fetcher._fetch_max_wait_ms = _BUSY_FETCH_MS if batch else _IDLE_FETCH_MS
        return batch

    def _unfetched(self, partition: TopicPartition) -> int | None:
        """None until the broker has first answered."""
        end = self._client.last_stable_offset(partition)
        return None if end is None else max(int(end) - self._positions[partition], 0)

    def _empty(self) -> list[TopicPartition]:
        return [partition for partition, queue in self._queues.items() if not queue]

    async def _fill(self) -> None:
        if empty := self._empty():
            await self._fetch(empty, _WAIT_MS if len(empty) == len(self._queues) else 0)
        deadline = time.monotonic() + _LAGGARD_SECONDS
        while behind := [p for p in self._empty() if self._unfetched(p) != 0 and p not in self._stalled]:
            if time.monotonic() > deadline:
                self._stalled.update(behind)
            else:
                await self._fetch(behind, 20)

    async def _fetch(self, partitions: list[TopicPartition], wait_ms: int) -> None:
        try:
            fetched = await self._client.getmany(*partitions, timeout_ms=wait_ms)
        except OffsetOutOfRangeError as error:
            for partition, offset in error.args[0].items():
                await self._restart(partition, offset)
            return
        for partition, records in fetched.items():
            self._stalled.discard(partition)
            self._queues[partition].extend(
                Record(
                    r.value or b"",
                    r.key or b"",
                    {name.lower(): value or b"" for name, value in r.headers},
                    r.partition,
                    r.offset,
                    r.timestamp / 1000,
                )
                for r in records
            )
        for partition in partitions:  # it also moves past the markers of transactions
            self._positions[partition] = await self._client.position(partition)

    async def _restart(self, partition: TopicPartition, offset: int) -> None:
        first = (await self._client.beginning_offsets([partition]))[partition]
        if offset:
            what = (
                f"Kafka has deleted {first - offset:,} unread records" if first > offset else "it was reset"
            )
            log.error("topic %s, partition %d: %s; going on from offset %d", *partition, what, first)
        self._client.seek(partition, first)
        self._positions[partition] = first


@asynccontextmanager
async def reading(kafka: Kafka, topic: str, offsets: Mapping[int, int]) -> AsyncIterator[Feed]:
    """Read these partitions from these offsets. It joins no consumer group, so nothing can evict it."""
    guard_decoding()
    client = AIOKafkaConsumer(
        **kafka.options(),
        enable_auto_commit=False,
        auto_offset_reset="none",
        isolation_level="read_committed",
        fetch_max_wait_ms=_BUSY_FETCH_MS,
        consumer_timeout_ms=_IDLE_FETCH_MS,  # how often its fetcher wakes unasked
        fetch_max_bytes=_BATCH_BYTES,
        max_partition_fetch_bytes=2**18,
    )
    positions = {TopicPartition(topic, partition): offset for partition, offset in offsets.items()}
    try:
        with reported():
            await client.start()
            client.assign(list(positions))
            for partition, offset in positions.items():
                client.seek(partition, offset)
        yield Feed(client, positions)
    finally:
        await stop(client)
