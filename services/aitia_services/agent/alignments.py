"""The alignments by which a case-based agent matches names: from its configuration, and from Kafka."""

import asyncio
import logging
from collections.abc import Callable, Sequence

import sqlalchemy as sa
from google.protobuf import json_format
from google.protobuf.message import DecodeError

from aitia.argumentation import CaseAgent
from aitia.argumentation.translation import Translator, Vocabulary
from aitia.errors import InputError
from aitia.ontology.alignments import Correspondence, renaming
from aitia_api.v1.kafka_pb2 import Alignment
from aitia_services.agent.store import ALIGNMENTS
from aitia_services.runtime.database import Database, upsert
from aitia_services.runtime.kafka.consumer import Consumer, Fence, Record

_OLDER = ALIGNMENTS.c.revision < sa.literal_column("excluded.revision")

log = logging.getLogger(__name__)


def _correspondences(alignment: Alignment) -> list[Correspondence]:
    return [Correspondence(pair.first, pair.second) for pair in alignment.equivalences]


def _read(record: Record) -> Alignment:
    try:
        if record.value.lstrip(b" ").startswith(b"{"):
            alignment = json_format.Parse(record.value, Alignment(), ignore_unknown_fields=True)
        else:
            alignment = Alignment.FromString(record.value)
    except (json_format.ParseError, DecodeError, UnicodeDecodeError):
        raise InputError("not an Alignment, in JSON or protobuf") from None
    if not (alignment.id and all(pair.first and pair.second for pair in alignment.equivalences)):
        raise InputError("an alignment needs an id, and each equivalence a first and a second")
    return alignment


class Alignments:
    """`consumer` is None without a topic, and then only the `configured` correspondences count."""

    def __init__(
        self,
        agent: CaseAgent,
        configured: Sequence[Correspondence],
        database: Database,
        consumer: Consumer | None,
    ):
        self._agent, self._configured = agent, configured
        self._database, self._consumer = database, consumer
        self.translator = Translator(agent, Vocabulary(renaming(configured)))
        self.on_change: Callable[[Translator], None] = lambda translator: None
        self._stored: Sequence[bytes] = []
        self._following = False
        self._loading = asyncio.Lock()

    async def current(self) -> Translator:
        """A replica that has just started, or stands by, asks the database."""
        if self._consumer and not self._following:
            await self._load()
        return self.translator

    async def follow(self) -> None:
        """For ever, on the active replica, once it has the `current` ones."""
        if self._consumer:
            self._following = True
            try:
                await self._consumer.run(self._handle, self._load)
            finally:
                self._following = False

    async def serve(self, agent: CaseAgent) -> None:
        """Go on with another version of the agent's model."""
        async with self._loading:
            self.translator = await asyncio.to_thread(Translator, agent, self.translator.vocabulary)
            self._agent = agent

    async def _handle(self, batch: Sequence[Record], fence: Fence) -> None:
        rows = [
            {"id": it.id, "revision": it.revision, "alignment": it.SerializeToString()}
            for it in map(_read, batch)
        ]

        def store(connection: sa.Connection) -> None:
            fence(connection)
            upsert(connection, ALIGNMENTS, rows, _OLDER)

        await self._database.write(store)
        await self._load()

    async def _load(self) -> None:
        query = sa.select(ALIGNMENTS.c.alignment).order_by(ALIGNMENTS.c.id)
        async with self._loading:
            stored = await self._database.read(lambda connection: connection.scalars(query).all())
            if stored != self._stored:
                self.translator = await asyncio.to_thread(self._combine, stored)
                self._stored = stored
                self.on_change(self.translator)

    def _combine(self, stored: Sequence[bytes]) -> Translator:
        """The files first, then the newest: every agent must leave out the same ones."""
        name, used = self._agent.name, list(self._configured)
        names = renaming(used)
        for alignment in sorted(map(Alignment.FromString, stored), key=lambda a: (-a.accepted, a.id)):
            try:
                names = renaming([*used, *_correspondences(alignment)])
                used += _correspondences(alignment)
            except InputError as error:
                log.warning("agent %s leaves out the alignment %r: %s", name, alignment.id, error)
        translator = Translator(self._agent, Vocabulary(names))
        for clash in translator.clashes:
            log.warning("agent %s keeps apart %s, which an alignment gives one name", name, clash)
        log.info("agent %s matches names by %d correspondences", name, len(used))
        return translator
