"""What an agent fetches by itself: its Kafka topic, and what an Alertmanager's webhook leaves out."""

import asyncio
import logging
import time
from collections.abc import Sequence
from functools import partial

from google.protobuf.message import DecodeError
from msgspec.structs import replace

from aitia.alarms.formats.context import Context
from aitia.alarms.reading import MAX_MESSAGE_BYTES
from aitia.alarms.records import Batch, Rejected, Window
from aitia.errors import AitiaError, InputError, TooLarge, located
from aitia.files import unpack
from aitia.fragments.messages import Triples
from aitia_api.v1.alarm_pb2 import AlarmBatch
from aitia_services.agent.alarms import documents
from aitia_services.agent.alarms.agent import AlarmAgent, Busy
from aitia_services.agent.alarms.live import Live
from aitia_services.connectors import alertmanager
from aitia_services.connectors.http import Server
from aitia_services.runtime import logs
from aitia_services.runtime.alarm_config import AlertmanagerConfig
from aitia_services.runtime.config import ConfigFile
from aitia_services.runtime.kafka.consumer import Consumer, Fence, Record

_BLIND = "alertmanager is unreachable"
_QUOTED_BYTES = 2000

log = logging.getLogger(__name__)


async def consume(agent: AlarmAgent, consumer: Consumer) -> None:
    async def handle(records: Sequence[Record], fence: Fence) -> None:
        batch, told, rejected = await asyncio.to_thread(_read, records, agent, consumer.topic)
        for triples in told:  # a message may be told twice, so it can go ahead of the offsets
            await agent.change(partial(_tell, triples))
        await agent.take(batch, lambda connection: fence(connection, rejected))

    await consumer.run(handle)  # after a failure, the agent reloads its memory by itself


def _tell(triples: Triples, live: Live, now: float) -> None:
    live.tell(triples, now)


def _read(
    records: Sequence[Record], agent: AlarmAgent, topic: str
) -> tuple[Batch, list[Triples], list[tuple[Record, str]]]:
    _check_size(records)
    # One context serves all the records, as making one costs more than reading an alarm.
    context, now = Context(agent.knowledge.resolver.mapping), time.time()
    batch, told, rejected = context.batch, [], []
    for record in records:
        context.received, before = record.time if record.time > 0 else now, len(batch.rejected)
        try:
            if triples := _read_one(record, context):
                told.append(triples)
        except InputError as error:
            text = record.value[:_QUOTED_BYTES].decode(errors="replace")
            batch.rejected.append(Rejected("", str(error), text))
        for at in range(before, len(batch.rejected)):
            rejected.append((record, batch.rejected[at].reason))
            place = f"{topic}/{record.partition}/{record.offset}"
            batch.rejected[at] = replace(batch.rejected[at], place=place)
    return batch, told, rejected


def _check_size(records: Sequence[Record]) -> None:
    """Unpacked, they may be no larger together than one alone. If they are, the consumer halves them."""
    room = MAX_MESSAGE_BYTES
    for record in records if len(records) > 1 else ():
        try:
            room -= len(unpack(record.value, room))
        except TooLarge:
            raise
        except InputError:
            continue  # it is rejected when it is read


def _read_one(record: Record, context: Context) -> Triples | None:
    if not record.value:
        context.ignore("tombstone")
        return None
    headers = {name: value.decode(errors="replace") for name, value in record.headers.items()}
    declared = "proto" in headers.get("content-type", "")
    # An AlarmBatch starts with the byte of a new line, and so may a text.
    if declared or record.value.startswith(b"\n"):
        try:
            documents.read_messages(AlarmBatch.FromString(record.value).alarms, context)
            return None
        except DecodeError:
            if declared:
                raise InputError("not an aitia_api.v1.AlarmBatch in protobuf") from None
    return documents.read_into(context, record.value, headers)


class Reconciler:
    """Alerts that are muted never reach a webhook, and never resolve there."""

    def __init__(self, agent: AlarmAgent, settings: AlertmanagerConfig, config: ConfigFile):
        self._agent, self._settings = agent, settings
        with located(config.path):
            token = settings.token and f"Bearer {settings.token.read(config.resolve, 'alertmanager.token')}"
            self._server = Server(settings.url, token or "", settings.allow_http)

    async def run(self) -> None:
        agent, heard = self._agent, time.time()
        while True:
            try:
                try:
                    heard, batch = await self._poll()
                    agent.problems.pop("alertmanager", None)
                except Busy:
                    raise
                except AitiaError as error:
                    agent.problems["alertmanager"] = str(error)
                    logs.seldom(log, (agent.name, _BLIND), f"agent {agent.name}: {error}; trying again")
                    batch = Batch(windows=[Window(_BLIND, "feed_down", heard)])
                await agent.take(batch)
            except Busy:
                log.debug("agent %s puts off its poll of Alertmanager", agent.name)
            await asyncio.sleep(self._settings.interval)

    async def _poll(self) -> tuple[float, Batch]:
        agent, asked = self._agent, time.time()
        live, resolver = (
            await agent.consult(lambda live: list(live.lifecycle.live_ids())),
            agent.knowledge.resolver,
        )
        batch = await asyncio.to_thread(
            alertmanager.poll, self._server, live, asked, resolver.mapping, receiver=self._settings.receiver
        )
        # The API lists every team's alerts. One on a device that is not ours is for the webhook to bring.
        alarms = [alarm for alarm in batch.alarms if "device" not in resolver.resolve(alarm).unmatched]
        return asked, Batch(alarms, windows=batch.windows, lifted={_BLIND: asked})
