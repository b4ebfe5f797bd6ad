"""Simulated alarms, sent to a running service or to its Kafka topics."""

import asyncio
import os
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterator, Sequence
from pathlib import Path
from urllib.parse import quote

import msgspec

from aitia.alarms.formats.rows import to_objects
from aitia.alarms.records import Alarm
from aitia.errors import AitiaError, InputError
from aitia.topology.model import Topology
from aitia_services.connectors.http import Receiver, Unavailable
from aitia_services.runtime.config import Config, ConfigFile, KafkaConfig, read_config
from aitia_services.runtime.domains import agent_name
from aitia_services.runtime.health import Readiness
from aitia_services.runtime.outages import Outages

Send = Callable[[str, bytes], Awaitable[None]]

_BATCH = 1000
_LIVE_BATCH_SECONDS = 0.2
_ATTEMPTS = 5


def feed(target: str, topology: Topology, alarms: Sequence[Alarm], *, live: bool) -> None:
    """`target` is a service's URL, Kafka's brokers as `kafka://HOST:PORT`, or a configuration file."""

    async def play(send: Send) -> None:
        for batch in _batches(alarms, _LIVE_BATCH_SECONDS if live else float("inf")):
            if live:
                await asyncio.sleep(batch[-1].time - time.time())
            shares = defaultdict(list)
            for alarm in batch:
                shares[topology.devices[alarm.device].domain].append(alarm)
            for domain, share in shares.items():
                await send(agent_name(domain), msgspec.json.encode(to_objects(share)))

    if target.casefold().startswith(("http://", "https://")):
        asyncio.run(play(_poster(target)))
    else:
        asyncio.run(_produce(_kafka_config(target), list(map(agent_name, topology.domains)), play))


def _batches(alarms: Sequence[Alarm], seconds: float) -> Iterator[list[Alarm]]:
    batch: list[Alarm] = []
    for alarm in alarms:
        if batch and (len(batch) == _BATCH or alarm.time - batch[0].time > seconds):
            yield batch
            batch = []
        batch.append(alarm)
    if batch:
        yield batch


def _poster(url: str) -> Send:
    token = os.environ.get("AITIA_TOKEN", "").strip()
    base = url.partition("/v1/alarms")[0].rstrip("/")

    async def send(domain: str, body: bytes) -> None:
        receiver = Receiver(f"{base}/v1/alarms/{quote(domain)}", token and f"Bearer {token}")
        for attempt in range(1, _ATTEMPTS + 1):
            try:
                return await asyncio.to_thread(receiver.post, body)
            except Unavailable:
                if attempt == _ATTEMPTS:
                    raise
                await asyncio.sleep(attempt / 2)
            except InputError as error:
                raise InputError(f"{error} for domain {domain}; check AITIA_TOKEN and its topology") from None

    return send


def _kafka_config(target: str) -> ConfigFile:
    if target.startswith("kafka://"):
        settings = KafkaConfig(brokers=target.removeprefix("kafka://"))
        settings.check()
        return ConfigFile(Config(kafka=settings))
    if not Path(target).is_file():
        raise InputError(
            f"--to takes http://HOST:PORT, kafka://HOST:PORT or a configuration file, not {target!r}"
        )
    return read_config(Path(target))


async def _produce(config: ConfigFile, domains: list[str], play: Callable[[Send], Awaitable[None]]) -> None:
    from aitia_services.runtime.kafka.cluster import Kafka
    from aitia_services.runtime.outbox import Message

    if config.content.kafka is None:
        raise InputError("there is no `kafka` section", file=config.path)
    readiness = Readiness()
    kafka = Kafka(config, config.content.kafka, Outages(readiness))
    topics = {domain: topic for domain in domains if (topic := kafka.use("alarms", domain))}
    if not topics:
        raise InputError("kafka.topics.alarms is turned off", file=config.path)
    watch = asyncio.create_task(kafka.watch())
    try:
        while not all(topic in kafka.partitions for topic in topics.values()):
            if readiness.problems or watch.done():
                raise AitiaError("nothing was sent")  # the watch has said why
            await asyncio.sleep(0.05)
        await play(lambda domain, body: kafka.send(topics[domain], Message(domain, body, {})))
    finally:
        watch.cancel()
        await kafka.close()
