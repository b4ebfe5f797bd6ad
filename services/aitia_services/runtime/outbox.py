"""Messages that leave if, and only if, the transaction that made them commits.

    outbox = host.outbox(database)
    outbox.route("webhook", post)                                   # at start, if one is configured
    outbox.add(connection, "webhook", incident_id, body, headers)   # inside `database.write`

Delivery is at least once, and in order for each key. For Kafka, `host.publication` does both steps.
"""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec
import sqlalchemy as sa
from prometheus_client import CollectorRegistry, Counter, Gauge

from aitia.errors import AitiaError
from aitia_services.runtime.database import NOW, Database, StoreError, execute, execute_each
from aitia_services.runtime.events import woken
from aitia_services.runtime.leases import Fenced, Lease, Tenure
from aitia_services.runtime.outages import Backoff, Outages
from aitia_services.runtime.retention import delete_some
from aitia_services.runtime.tables import OUTBOX

_BATCH = 500
_LOOK_SECONDS = 2.0  # for what a replica that died has left behind
_POLL_SECONDS = 0.05  # while busy, for what other replicas add
_BUSY_SECONDS = 2.0
_HOLD_SECONDS = (1.0, 3600.0)
_FLUSH_SECONDS = 3.0

_O = OUTBOX.c
_HELD = OUTBOX.alias("held").c
_INSERT = OUTBOX.insert().values(created=NOW)
_TO = sa.bindparam("to", type_=sa.Text)
# Written so that only the index of the few held messages can serve it, and not that of the whole backlog.
_HELD_KEYS = sa.select(_HELD.key).where(
    _HELD.destination.concat("") == _TO, _HELD.held_until.is_not(None), _HELD.held_until > NOW
)
# There is no cursor, because ids are not committed in order. What has been sent is deleted.
_DUE = (
    sa.select(_O.id, _O.key, _O.payload, _O.headers, NOW - _O.created)
    .where(_O.destination == _TO, _O.key.not_in(_HELD_KEYS))
    .order_by(_O.id)
    .limit(sa.bindparam("most"))
)
_ANY = sa.select(_O.id).where(_O.destination == _TO).order_by(_O.id).limit(1)
_SENT = OUTBOX.delete().where(_O.id == sa.bindparam("number"))

log = logging.getLogger(__name__)


class Message(NamedTuple):
    key: str
    payload: bytes
    headers: Mapping[str, str]


class Refused(AitiaError):
    """The destination works, but will not take this message. Only its key waits, ever longer, for a retry."""


class Unreachable(AitiaError):
    """The destination is down, and something else has said so in the log."""


# Returns once the message is acknowledged, and has its own time limit. An `AitiaError` other than `Refused`
# means that the destination is down: its text is logged once, and everything waits for it, with back-off.
Send = Callable[[Message], Awaitable[None]]


class OutboxMetrics:
    def __init__(self, registry: CollectorRegistry):
        labels = ["database", "destination"]
        self.messages = Counter(
            "aitia_outbox_messages", "Attempts to publish.", [*labels, "outcome"], registry=registry
        )
        self.delay = Gauge(
            "aitia_outbox_delay_seconds", "Age of the oldest message that is due.", labels, registry=registry
        )


class Publisher:
    """Empties the outbox of one destination. Whichever replica finds work first does all of it."""

    def __init__(
        self,
        database: Database,
        destination: str,
        send: Send,
        at_once: int,
        lease: Lease,
        outages: Outages,
        metrics: OutboxMetrics,
    ):
        self._database = database
        self._destination = destination
        self._send = send
        self._slots = asyncio.Semaphore(at_once)
        self._lease = lease
        self._outages = outages
        self._part = f"publishing {destination} from {database.name}"
        self._sent = metrics.messages.labels(database.name, destination, "sent")
        self._refused = metrics.messages.labels(database.name, destination, "refused")
        self._delay = metrics.delay.labels(database.name, destination)
        self._added = asyncio.Event()

    def wake(self) -> None:
        self._added.set()

    async def run(self) -> None:
        backoff = Backoff()
        while True:
            try:
                if await self._due(1):
                    if not await self._lease.attempt(self._publish_while_busy):
                        await asyncio.sleep(_LOOK_SECONDS / 4)
                else:
                    await woken(self._added, _LOOK_SECONDS)
                backoff.reset()
            except (StoreError, Fenced, Unreachable):
                await backoff.wait()
            except AitiaError as error:
                await self._outages.report(self._part, error, vital=False)
                await backoff.wait()

    async def flush(self) -> None:
        """On the way out, send what the last calls left. Whatever remains is safe in the database."""

        async def publish_all(tenure: Tenure) -> None:
            while await self._publish(tenure):
                pass

        with suppress(AitiaError, TimeoutError):
            async with asyncio.timeout(_FLUSH_SECONDS):
                if not self._database.failure and await self._due(1):
                    await self._lease.attempt(publish_all)

    async def _due(self, most: int) -> Sequence[Any]:
        """It may have to pass over a backlog behind held messages, which is no work for the event loop."""
        to, rows = {"to": self._destination}, list[Any]()
        if await self._database.look_up(_ANY, to):
            terms = {**to, "most": most}
            rows += await self._database.read(lambda connection: execute(connection, _DUE, terms).fetchall())
        self._delay.set(rows[0][-1] if rows else 0)
        return rows

    async def _publish_while_busy(self, tenure: Tenure) -> None:
        busy = time.monotonic()
        while time.monotonic() - busy < _BUSY_SECONDS:
            if await self._publish(tenure):
                busy = time.monotonic()
            else:
                await woken(self._added, _POLL_SECONDS)

    async def _publish(self, tenure: Tenure) -> bool:
        """Send one batch, different keys side by side. Says whether there was anything."""
        queues = defaultdict(list)
        for row in await self._due(_BATCH):
            queues[row[1]].append(row)
        sent: list[int] = []
        held: dict[int, float] = {}
        failures: list[AitiaError] = []

        async def send_in_order(key: str) -> None:
            async with self._slots:
                for number, _, payload, headers, age in queues[key]:
                    if failures:
                        return
                    try:
                        await self._send(Message(key, payload, msgspec.json.decode(headers)))
                    except Refused as error:
                        held[number] = min(max(age, _HOLD_SECONDS[0]), _HOLD_SECONDS[1])
                        log.error("%s: %r was refused and is kept for later: %s", self._part, key, error)
                        return
                    except AitiaError as error:
                        failures.append(error)
                        return
                    sent.append(number)

        def settle(connection: sa.Connection) -> None:
            tenure.check(connection)
            execute_each(connection, _SENT, [{"number": number} for number in sent])
            for number, seconds in held.items():
                connection.execute(OUTBOX.update().where(_O.id == number).values(held_until=NOW + seconds))

        await asyncio.gather(*map(send_in_order, queues))
        self._sent.inc(len(sent))
        self._refused.inc(len(held))
        if sent or held:
            await self._database.write(settle)
        if failures:
            raise failures[0]
        if sent:
            await self._outages.clear(self._part)
        return bool(queues)


class Outbox:
    """The outbox of one database. Get it from `host.outbox`."""

    def __init__(self, database: Database, start: Callable[[str, Send, int], Publisher]):
        self._database = database
        self._start = start
        self._publishers: dict[str, Publisher] = {}

    def route(self, destination: str, send: Send, at_once: int = 8) -> None:
        """From now on keep messages for `destination`, and give them to `send`, `at_once` keys at a time."""
        if destination not in self._publishers:
            self._publishers[destination] = self._start(destination, send, at_once)

    def add(
        self,
        connection: sa.Connection,
        destination: str,
        key: str,
        payload: bytes,
        headers: Mapping[str, str] | None = None,
    ) -> None:
        """Part of the caller's transaction. It does nothing for a destination without a route.

        Transactions that add under one key must exclude each other, as a lease or a row lock makes them.
        """
        if publisher := self._publishers.get(destination):
            row = {"destination": destination, "key": key, "payload": payload}
            execute(connection, _INSERT, row | {"headers": msgspec.json.encode(headers or {})})
            self._database.after_commit(publisher.wake)

    def expire(self, connection: sa.Connection, before: float) -> int:
        """Give up on old messages that were refused, or whose destination is no longer configured."""
        hopeless = _O.held_until.is_not(None) | _O.destination.not_in(self._publishers)
        if count := delete_some(connection, OUTBOX, (_O.created < before) & hopeless):
            log.warning("%s: gave up on %d messages that could not be published", self._database.name, count)
        return count
