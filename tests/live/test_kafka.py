import asyncio
import gzip
import json
import secrets
from contextlib import AsyncExitStack

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer

from aitia.alarms.formats.rows import to_objects
from aitia.alarms.times import iso
from aitia_api.v1.alarm_pb2 import Alarm, AlarmBatch
from aitia_services.agent.alarms import feeds
from aitia_services.agent.alarms.agent import AlarmAgent
from aitia_services.runtime import audit
from aitia_services.runtime.incident_wire import stamp
from tests.live.noc import (
    DOMAINS,
    QUICK,
    STORM_CAUSES,
    TOPOLOGY,
    Http,
    apart,
    causes,
    eventually,
    fresh_storm,
    of,
    together,
    write_config,
)
from tests.platform import hosts
from tests.services.site import agent


def protobuf(alarm):
    message = Alarm(time=stamp(alarm.time), device=alarm.device, component=alarm.component, alarm=alarm.name)
    return AlarmBatch(alarms=[message]).SerializeToString()


def encodings(alarm, number):
    """The alarm as a Kafka value with its headers, in each of the formats."""
    (own,) = to_objects([alarm])
    event = {"specversion": "1.0", "id": str(number), "source": "test", "type": "alarm"}
    labels = {"alertname": alarm.name, "device": alarm.device, "ifName": alarm.component}
    webhook = {"status": "firing", "alerts": [{"labels": labels, "startsAt": iso(alarm.time)}]}
    binary = [(f"ce_{name}", value.encode()) for name, value in event.items()]
    documents = [(own, []), ([own], []), (webhook, []), (event | {"data": own}, []), (own, binary)]
    return [
        (protobuf(alarm), []),
        (protobuf(alarm), [*binary, ("content-type", b"application/protobuf")]),
        *((b"\n" + json.dumps(document).encode(), headers) for document, headers in documents),
    ]


async def read(kafka, topic, enough):
    async with AIOKafkaConsumer(
        topic, bootstrap_servers=kafka.address(), auto_offset_reset="earliest"
    ) as reader:
        values = []
        async with asyncio.timeout(60):
            while not enough(values):
                values.append(json.loads((await reader.getone()).value))
        return values


async def test_topics_in_and_out_with_a_standby_that_takes_over(tmp_path, kafka, postgresql, cli):
    prefix = secrets.token_hex(4)
    topics = {kind: f"{prefix}.{kind}.{{agent}}" for kind in ("alarms", "rejects")}
    topics |= {kind: f"{prefix}.{kind}" for kind in ("diagnoses", "arguments", "explanations")}
    config = write_config(
        tmp_path,
        {"timing": QUICK},
        kafka={"brokers": kafka.address(), "topics": topics, "create_topics": True, "partitions": 2},
        database={"url": postgresql.new_database(), "lease": 12},
    )
    alarms = fresh_storm()

    async def produce(share):
        for number, alarm in share:
            formats = encodings(alarm, number)
            value, headers = formats[number % len(formats)]
            topic = f"{prefix}.alarms.{TOPOLOGY.devices[alarm.device].domain}"
            await producer.send(topic, value, alarm.device.encode(), headers=headers)
        await producer.flush()

    async def counted(client):
        code, status = await client.request("/v1/domains/access")
        return sum(map(int, status["outcomes"].values())) if code == 200 else None

    async with AsyncExitStack() as stack:
        manager, http, _ = await stack.enter_async_context(apart(config, ["ip", "optical"]))
        producer = await stack.enter_async_context(AIOKafkaProducer(bootstrap_servers=kafka.address()))
        async with agent(config, "access", manager.host.address) as first:
            standby = Http(
                (await stack.enter_async_context(agent(config, "access", manager.host.address))).url
            )
            assert (await standby.request("/v1/alarms/access", to_objects(alarms[:1])))[0] == 503
            await producer.send_and_wait(f"{prefix}.alarms.access", b'{"device": ')
            await produce(list(enumerate(alarms))[:20])
            await eventually(
                lambda: counted(Http(first.url)), lambda n: n == len(of("access", alarms[:20])) + 1
            )
        await produce(list(enumerate(alarms))[20:])
        await http.until(lambda found: causes(found) == STORM_CAUSES and not any(i["partial"] for i in found))
        taken = len(of("access", alarms)) + 1
        await eventually(lambda: counted(standby), lambda n: n == taken)

        (reject,) = await read(kafka, f"{prefix}.rejects.access", bool)
        assert "not valid JSON" in reject["reason"]
        published = await read(kafka, f"{prefix}.diagnoses", lambda values: causes(values) >= STORM_CAUSES)
        cited = {incident["transcript_id"] for incident in published} - {""}
        assert cited
        await read(kafka, f"{prefix}.arguments", lambda values: cited <= {value["id"] for value in values})
        brief, *_ = await read(kafka, f"{prefix}.explanations", bool)
        logged = audit.read(tmp_path / "data", brief["domain"])
        assert (f"{prefix}.explanations", brief["id"]) in {(line.to, line.case_id) for line in logged}

        arguments = ("--topology", tmp_path / "network.yaml", "--episodes", 2, "--out", tmp_path / "run")
        await asyncio.to_thread(cli, "simulate", *arguments, "--to", config)
        simulated = json.loads((tmp_path / "run" / "alarms.json").read_text())
        ours = [record for record in simulated if TOPOLOGY.devices[record["device"]].domain == DOMAINS[0]]
        assert ours
        await eventually(lambda: counted(standby), lambda n: n == taken + len(ours))


async def test_gzipped_records_are_taken_no_more_at_once_than_the_limit(tmp_path, kafka, monkeypatch):
    section, sizes, take = hosts.topics(kafka), [], AlarmAgent.take
    alarms = of("access", fresh_storm())[:12]
    values = [gzip.compress(json.dumps(to_objects([alarm])).encode().ljust(1000)) for alarm in alarms]
    monkeypatch.setattr(feeds, "MAX_MESSAGE_BYTES", 3500)

    async def counted(agent, batch, also):
        sizes.append(len(batch.alarms))
        return await take(agent, batch, also)

    monkeypatch.setattr(AlarmAgent, "take", counted)
    async with together(write_config(tmp_path, kafka=section)) as (process, _):
        await hosts.ready(process.host)
        await hosts.produce(kafka, hosts.topic(section, "alarms", "access"), *values, linger_ms=100)
        await hosts.eventually(lambda: sum(sizes) == len(alarms))
    assert 1 < max(sizes) <= 3
