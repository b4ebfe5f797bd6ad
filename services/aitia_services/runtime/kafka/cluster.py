"""A process's connection to Kafka: its credentials, its topics, its producer, and whether it is up."""

import asyncio
import logging
import os
import ssl
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, errors
from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.conn import AIOKafkaConnection, collect_hosts
from aiokafka.protocol.metadata import MetadataRequest

from aitia.errors import AitiaError, InputError, located
from aitia_services.runtime.config import ConfigFile, KafkaConfig, KafkaTls
from aitia_services.runtime.outages import Backoff, Outages
from aitia_services.runtime.outbox import Message, Refused, Unreachable

_REQUEST_SECONDS = 10
_CHECK_SECONDS = 2.0
_STOP_SECONDS = 1.0
_OPTIONAL = ("feedback", "feedback_rejects")  # kinds without whose topics a process is still ready
_SETTLE_SECONDS = 0.2  # until brokers know of a new topic; if they are slower, the next check finds it
_MAX_REQUEST_BYTES = 64 * 2**20  # the topic's own limit decides, and it counts after compression
_TOO_BAD = (errors.MessageSizeTooLargeError, errors.RecordListTooLargeError)
_AUTHENTICATION = (errors.SaslAuthenticationFailed, errors.AuthenticationFailedError)

_stopping: set[asyncio.Task[None]] = set()

log = logging.getLogger(__name__)
# It logs every attempt of an outage, many times a second. The watch below says it once.
logging.getLogger("aiokafka").setLevel(logging.CRITICAL)


class KafkaFailure(AitiaError):
    pass


def _reason(error: BaseException) -> str:
    if isinstance(error, _AUTHENTICATION):
        return "the user name or password was refused"
    if isinstance(error, errors.UnsupportedSaslMechanismError):
        return "the broker does not offer this SASL mechanism"
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"its certificate is not trusted: {error.verify_message}"
    if isinstance(error, ssl.SSLError):
        return f"TLS failed: {error.reason}"
    if isinstance(error, TimeoutError):
        return "no answer in time"
    if isinstance(error, errors.KafkaConnectionError | ConnectionResetError):
        return "the connection was closed; if that lasts, check kafka.tls and kafka.sasl"
    if isinstance(error, OSError) and error.errno:
        return os.strerror(error.errno) if error.errno > 0 else str(error.strerror)
    return str(error) or type(error).__name__


@contextmanager
def reported() -> Iterator[None]:
    """Turn whatever aiokafka raises into a `KafkaFailure`."""
    try:
        yield
    except (errors.KafkaError, OSError) as error:
        raise KafkaFailure(_reason(error)) from None
    except asyncio.CancelledError:
        # One that leaks from aiokafka's own tasks would end the caller's job without a word.
        if (task := asyncio.current_task()) and not task.cancelling():
            raise KafkaFailure("the connection was closed") from None
        raise


async def stop(client: AIOKafkaConsumer | AIOKafkaProducer | AIOKafkaAdminClient) -> None:
    """Stop it in a task of its own.

    While the broker is gone, a producer keeps its caller waiting, and a consumer raises `CancelledError`.
    And each would swallow a cancellation of its caller, so that the process never stopped.
    """

    async def finish() -> None:
        with suppress(errors.KafkaError, OSError):
            try:
                await (client.close() if isinstance(client, AIOKafkaAdminClient) else client.stop())
            finally:
                await (client.client if isinstance(client, AIOKafkaProducer) else client._client).close()

    task = asyncio.create_task(finish())
    _stopping.add(task)
    task.add_done_callback(_stopping.discard)
    await asyncio.wait([task], timeout=_STOP_SECONDS)


def _tls(config: ConfigFile, tls: KafkaTls) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=config.resolve(tls.ca) if tls.ca else None)
        if tls.cert:
            key = config.resolve(tls.key) if tls.key else None
            password = tls.password.read(config.resolve, "kafka.tls.password") if tls.password else ""
            context.load_cert_chain(config.resolve(tls.cert), key, password)
    except OSError as error:
        files = ", ".join(filter(None, (tls.ca, tls.cert, tls.key)))
        reason = "not PEM, or a wrong key or password" if isinstance(error, ssl.SSLError) else error.strerror
        raise InputError(f"kafka.tls: cannot load {files}: {reason}") from None
    return context


class Kafka:
    def __init__(self, config: ConfigFile, settings: KafkaConfig, outages: Outages):
        self.settings = settings
        self.partitions: dict[str, list[int]] = {}  # of the topics in use that are there, while Kafka is up
        self._config = config
        self._outages = outages
        self._topics: dict[str, bool] = {}  # those in use, and whether readiness depends on each
        self._lacking: set[str] = set()
        self._checked = asyncio.Event()
        self._producer: AIOKafkaProducer | None = None
        self._starting = asyncio.Lock()
        self._options: dict[str, Any] = self._read_options()

    def use(self, kind: str, agent: str = "") -> str | None:
        """The topic of a kind, or None if it is turned off. From now on, it is watched."""
        topic = self.settings.topics.name(kind, agent)
        if topic:
            self._topics[topic] = self._topics.get(topic, False) or kind not in _OPTIONAL
        return topic

    def options(self) -> dict[str, Any]:
        """The arguments that every aiokafka client needs."""
        return self._options | {"bootstrap_servers": self.settings.addresses()}

    async def available(self, topic: str) -> list[int]:
        """The partitions of a topic in use, as soon as it can be reached."""
        while topic not in self.partitions:
            await self._checked.wait()
        return self.partitions[topic]

    async def send(self, topic: str, message: Message) -> None:
        """Return once every replica in sync has the record."""
        if topic not in self.partitions:
            with suppress(TimeoutError):
                async with asyncio.timeout(_CHECK_SECONDS):
                    await self.available(topic)
        if topic not in self.partitions:
            raise Unreachable(topic)
        headers = [(name, value.encode()) for name, value in message.headers.items()]
        producer = None
        try:
            with reported():
                async with asyncio.timeout(_REQUEST_SECONDS):
                    producer = await self._started_producer()
                    try:
                        await producer.send_and_wait(
                            topic, message.payload, message.key.encode(), headers=headers
                        )
                    except _TOO_BAD:
                        size = len(message.payload)
                        raise Refused(f"{size:,} bytes are past max.message.bytes of {topic}") from None
        except KafkaFailure:
            if producer is not None and producer is self._producer:
                await self.close()  # a new one cannot be stuck
            raise

    async def close(self) -> None:
        producer, self._producer = self._producer, None
        if producer:
            await stop(producer)

    async def watch(self) -> None:
        """For ever: check the cluster and the topics in use, and create those that are wanted."""
        backoff = Backoff()
        while True:
            try:
                await self._check()
            except AitiaError as error:
                self.partitions = {}
                await self._outages.report("kafka", error)
                await backoff.wait()
                with suppress(InputError):
                    self._options = self._read_options()  # a secret may have been put right
            else:
                backoff.reset()
                await self._outages.clear("kafka")
                self._checked.set()
                self._checked = asyncio.Event()
                await asyncio.sleep(_CHECK_SECONDS)

    def _read_options(self) -> dict[str, Any]:
        sasl, tls = self.settings.sasl, self.settings.tls
        tls = sasl is not None if tls is None else tls
        options: dict[str, Any] = {
            "client_id": "aitia",
            "request_timeout_ms": _REQUEST_SECONDS * 1000,
            "security_protocol": ("SASL_" if sasl else "") + ("SSL" if tls else "PLAINTEXT"),
        }
        with located(self._config.path):
            if tls:
                options["ssl_context"] = _tls(self._config, KafkaTls() if tls is True else tls)
            if sasl:
                options["sasl_mechanism"] = sasl.mechanism.upper()
                options["sasl_plain_username"] = sasl.username
                options["sasl_plain_password"] = sasl.password.read(
                    self._config.resolve, "kafka.sasl.password"
                )
        return options

    async def _started_producer(self) -> AIOKafkaProducer:
        async with self._starting:
            if self._producer is None:
                codec = self.settings.compression.casefold()
                # It need not be idempotent: the outbox has one record per key under way, and repeats anyhow.
                producer = AIOKafkaProducer(
                    **self.options(),
                    acks="all",
                    compression_type=None if codec == "none" else codec,
                    max_batch_size=2**18,
                    max_request_size=_MAX_REQUEST_BYTES,
                )
                try:
                    await producer.start()
                except BaseException:
                    await stop(producer)
                    raise
                self._producer = producer
            return self._producer

    async def _check(self) -> None:
        found = await self._describe()
        problems = {topic: _topic_problem(code) for topic, (code, _) in found.items() if code}
        missing = [t for t in problems if found[t][0] == errors.UnknownTopicOrPartitionError.errno]
        if missing and self.settings.create_topics:
            refusals = await self._create(missing)
            problems = {t: problem for t, problem in problems.items() if t not in missing} | refusals
            await asyncio.sleep(_SETTLE_SECONDS)
            found = await self._describe()
        self.partitions = {topic: numbers for topic, (code, numbers) in found.items() if not code}
        for topic in found:
            if topic not in problems:
                await self._outages.clear(f"topic {topic}")
            elif self._topics[topic]:
                await self._outages.report(f"topic {topic}", problems[topic])
            elif topic not in self._lacking:
                log.warning("going on without the topic %s: %s", topic, problems[topic])
        self._lacking = set(problems)

    async def _describe(self) -> dict[str, tuple[int, list[int]]]:
        """By topic, an error code and the partitions.

        It connects by itself, because aiokafka's clients keep the reason for a failure to their log.
        """
        problems = []
        for host, port, _ in collect_hosts(self.settings.addresses(), randomize=False):
            connection = AIOKafkaConnection(host, port, **self._options)
            try:
                with reported():
                    async with asyncio.timeout(_REQUEST_SECONDS):
                        await connection.connect()
                        answer = await connection.send(MetadataRequest(sorted(self._topics), False))
                return {t[1]: (t[0], sorted(partition[1] for partition in t[3])) for t in answer.topics}
            except KafkaFailure as error:
                problems.append(f"{host}:{port}: {error}")
            finally:
                connection.close()
        raise KafkaFailure(f"cannot use {'; '.join(problems)}")

    async def _create(self, topics: list[str]) -> dict[str, str]:
        """By topic, why it could not be created."""
        wanted = [NewTopic(topic, self.settings.partitions, 1) for topic in topics]
        for topic in wanted:
            if topic.name == self.settings.topics.alignments:
                topic.topic_configs = {"retention.ms": "-1"}  # an agent that joins later needs them all
            topic.replication_factor = (
                self.settings.replicas or -1
            )  # the broker's default, which NewTopic refuses
        admin = AIOKafkaAdminClient(**self.options())
        try:
            with reported():
                await admin.start()
                answer = await admin.create_topics(wanted)
        finally:
            await stop(admin)
        refusals = {}
        for topic, code, reason in answer.topic_errors:
            if not code:
                log.info("created the topic %s", topic)
            elif code != errors.TopicAlreadyExistsError.errno:
                refusals[topic] = f"it cannot be created: {reason}"
        return refusals


def _topic_problem(code: int) -> str:
    if code == errors.UnknownTopicOrPartitionError.errno:
        return "it does not exist; create it, or set kafka.create_topics"
    if code == errors.TopicAuthorizationFailedError.errno:
        return "this user is not allowed to use it"
    return f"the broker says {errors.for_code(code).message}"
