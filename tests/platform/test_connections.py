"""Credentials, encryption, and what is said and done while Kafka or PostgreSQL cannot be used."""

import asyncio
import logging
import os

import pytest
import sqlalchemy as sa
from aiokafka.admin import AIOKafkaAdminClient

from aitia.errors import InputError
from aitia_api.v1.kafka_pb2 import Reject
from aitia_services.runtime.database import StoreError
from aitia_services.runtime.outbox import Message, Refused
from tests.infrastructure import free_ports
from tests.platform.hosts import (
    bare,
    column,
    configure,
    consume,
    eventually,
    produce,
    ready,
    run,
    topic,
    topics,
    working,
)
from tests.platform.test_consumer import reading


def errors(caplog):
    return [record.getMessage() for record in caplog.records if record.levelno >= logging.WARNING]


def secured(kafka, folder, listener, mechanism=None, **settings):
    section = topics(kafka, brokers=kafka.address(listener), tls={"ca": str(kafka.folder / "ca.pem")})
    if listener == "SSL":
        section["tls"]["cert"] = str(kafka.folder / "client.pem")
    elif listener == "SASL_PLAINTEXT":
        section["tls"] = False
    if mechanism:
        (folder / "password").write_text(kafka.password + "\n")
        section["sasl"] = {"mechanism": mechanism, "username": kafka.user, "password": {"file": "password"}}
    return section | settings


@pytest.mark.parametrize(
    ("listener", "mechanism", "codec"),
    [
        ("SSL", None, "snappy"),
        ("SASL_SSL", "PLAIN", "lz4"),
        ("SASL_SSL", "scram-sha-256", "ZSTD"),
        ("SASL_PLAINTEXT", "SCRAM-SHA-512", "none"),
    ],
)
async def test_in_and_out_over_tls_and_sasl(tmp_path, kafka, listener, mechanism, codec):
    section = secured(kafka, tmp_path, listener, mechanism, compression=codec, encoding="protobuf")
    async with reading(configure(tmp_path, "", section)) as reader:
        await produce(kafka, topic(section, "alarms", "radio"), b"0", b"x" * 1000)
        assert await reader.has([0])
        [record] = await consume(kafka, topic(section, "rejects", "radio"), len)
    assert Reject.FromString(record.value).value == b"x" * 1000


@pytest.mark.parametrize("mechanism", ["PLAIN", "SCRAM-SHA-512"])
async def test_a_wrong_kafka_password_is_one_line_until_it_is_put_right(tmp_path, kafka, caplog, mechanism):
    config = configure(tmp_path, "", secured(kafka, tmp_path, "SASL_SSL", mechanism))
    (tmp_path / "password").write_text("not-the-one")
    async with bare(config) as (host, database):
        host.publication(database, "diagnoses")
        async with working(host):
            await eventually(lambda: errors(caplog))
            await asyncio.sleep(0.5)
            assert "password was refused" in host.readiness.problems["kafka"]
            (tmp_path / "password").write_text(kafka.password)
            await ready(host)
    assert len(errors(caplog)) == 1 and "not-the-one" not in caplog.text


@pytest.mark.parametrize(
    ("listener", "settings", "words"),
    [
        ("SSL", {"tls": True}, "certificate is not trusted"),
        ("SSL", {"tls": False}, "check kafka.tls"),
        ("PLAINTEXT", {}, "check kafka.tls"),
        ("PLAINTEXT", {"tls": False, "replicas": 5}, "cannot be created"),
    ],
)
async def test_a_wrong_setting_is_named(tmp_path, kafka, caplog, listener, settings, words):
    async with bare(configure(tmp_path, "", secured(kafka, tmp_path, listener, **settings))) as (
        host,
        database,
    ):
        host.publication(database, "diagnoses")
        async with working(host):
            assert words in (await eventually(lambda: errors(caplog)))[0]
            assert host.readiness.problems


async def test_a_missing_topic_is_waited_for(tmp_path, kafka, caplog):
    section = topics(kafka, create_topics=False)
    async with bare(configure(tmp_path, "", section)) as (host, database):
        publication = host.publication(database, "diagnoses")
        await database.write(lambda connection: publication.add(connection, "k", "1", Reject()))
        async with working(host):
            await eventually(lambda: errors(caplog))
            async with bare(configure(tmp_path, "", section | {"create_topics": True})) as (creator, _):
                creator.kafka.use("diagnoses")
                async with working(creator):
                    await ready(host)
            assert len(await consume(kafka, topic(section, "diagnoses"), len)) == 1
            with pytest.raises(Refused, match="2,000,000 bytes"):
                await host.kafka.send(topic(section, "diagnoses"), Message("k", os.urandom(2_000_000), {}))
    [line] = errors(caplog)
    assert f"topic {topic(section, 'diagnoses')}: it does not exist" in line


async def test_servers_that_are_down_at_start_give_one_line_each(tmp_path, postgresql, caplog):
    url, [port] = postgresql.new_database(), free_ports(1)
    postgresql.stop()
    async with bare(configure(tmp_path, url, {"brokers": f"127.0.0.1:{port}"})) as (host, database):
        host.publication(database, "diagnoses")
        async with working(host):
            await eventually(lambda: len(errors(caplog)) >= 2)
            await asyncio.sleep(0.5)
            lines = sorted(errors(caplog))
            await asyncio.to_thread(postgresql.start)
            await eventually(lambda: list(host.readiness.problems) == ["kafka"])
            assert await column(database, "SELECT count(*) FROM reports") == [0]
    assert [line.partition(":")[0] for line in lines] == ["database", "kafka"]
    assert all("Connection refused" in line for line in lines) and postgresql.password not in caplog.text


async def test_a_wrong_database_password_is_one_line_until_it_is_put_right(tmp_path, postgresql, caplog):
    url = postgresql.new_database().replace(f":{postgresql.password}", "")
    (tmp_path / "password").write_text("not-the-one")
    async with bare(configure(tmp_path, url, password={"file": "password"})) as (host, _), working(host):
        await eventually(lambda: errors(caplog))
        await asyncio.sleep(0.5)
        (tmp_path / "password").write_text(postgresql.password)
        await ready(host)
    [line] = errors(caplog)
    assert "password authentication failed" in line


async def test_a_stop_is_heard_while_topics_are_being_created(tmp_path, kafka, monkeypatch):
    close = AIOKafkaAdminClient.close

    async def interrupted(admin):
        asyncio.get_running_loop().call_soon(watch.cancel)
        await close(admin)

    monkeypatch.setattr(AIOKafkaAdminClient, "close", interrupted)
    async with bare(configure(tmp_path, "", topics(kafka))) as (host, database):
        host.publication(database, "diagnoses")
        watch = asyncio.create_task(host.kafka.watch())
        await eventually(lambda: watch.done() or host.kafka.partitions)
        assert watch.cancelled()


async def test_a_full_disk_is_reported_and_outlived(tmp_path, caplog):
    async with bare(configure(tmp_path)) as (host, database), working(host):
        pages = [1]  # SQLite then lets the file stay as it is, but not grow
        limit = lambda connection, *_: connection.execute(f"PRAGMA max_page_count={pages[0]}")  # noqa: E731
        sa.event.listen(database._engine, "checkout", limit)
        with pytest.raises(StoreError, match="disk is full"):
            await database.write(run("CREATE TABLE t (n INTEGER)"))
        assert "disk is full" in (await eventually(lambda: errors(caplog)))[0]
        pages[0] = 10_000
        await database.write(run("CREATE TABLE t (n INTEGER)"))
        await ready(host)


@pytest.mark.parametrize(
    ("url", "section", "words"),
    [
        ("mysql://u:hunter22@127.0.0.1/d", None, "database.url: expected postgresql://"),
        ("postgresql://u:hunter@22@127.0.0.1/d", None, "%40"),
        ({"env": "AITIA_TEST_UNSET"}, None, "AITIA_TEST_UNSET is empty or not set"),
        ("", {"brokers": "kafka://127.0.0.1:1"}, "kafka.brokers: expected HOST:PORT"),
        ("", {"brokers": "127.0.0.1:1", "compression": "zstandard"}, "nearest is 'zstd'"),
        ("", {"brokers": "127.0.0.1:1", "topics": {"alarms": "a b"}}, "kafka.topics.alarms"),
        ("", {"brokers": "127.0.0.1:1", "tls": {"ca": "none.pem"}}, "cannot load none.pem"),
    ],
)
async def test_bad_settings_are_refused_at_start(tmp_path, url, section, words):
    with pytest.raises(InputError, match=words) as caught:
        async with bare(configure(tmp_path, url, section)) as (host, database):
            host.publication(database, "diagnoses")
    assert "site.yaml" in str(caught.value) and "hunter" not in str(caught.value)
