"""Verdicts from Kafka, stored with their offsets."""

from collections.abc import Sequence
from typing import Any

from aitia.errors import InputError
from aitia.files import decode
from aitia_api.v1 import feedback_pb2 as pb
from aitia_services.coalition.feedback.desk import Desk
from aitia_services.coalition.feedback.store import Ruling
from aitia_services.runtime.access import Caller, Role
from aitia_services.runtime.feedback_wire import MAX_VERDICTS, read_feedback
from aitia_services.runtime.kafka.consumer import Fence, Record
from aitia_services.runtime.kafka.contents import Contents

_CONTENTS = Contents(pb.Feedback, (b"\x0a", b"\x10", b"\x18"))  # the tags of id, kind and verdict
_KAFKA = Caller.of("kafka", Role.OPERATE)  # its ACLs have decided who may write


async def handle(desk: Desk, batch: Sequence[Record], fence: Fence) -> None:
    rejected: list[tuple[Record, str]] = []
    items = [(record, _items(record, rejected)) for record in batch]
    if sum(len(own) for _, own in items) > MAX_VERDICTS:  # the consumer then halves the batch
        raise InputError(f"more than the limit of {MAX_VERDICTS:,} verdicts in one record")
    places = [
        (record, f"item {number}: " if len(own) > 1 else "", _feedback(item, record))
        for record, own in items
        for number, item in enumerate(own, 1)
    ]
    ruled = iter(await desk.rule([given for *_, given in places if isinstance(given, pb.Feedback)], _KAFKA))
    rulings = []
    for record, place, given in places:
        if isinstance(ruling := next(ruled) if isinstance(given, pb.Feedback) else given, Ruling):
            rulings.append(ruling)
        else:
            rejected.append((record, f"{place}{ruling}"))
    await desk.put(rulings, _KAFKA, lambda connection: fence(connection, rejected))


def _items(record: Record, rejected: list[tuple[Record, str]]) -> list[Any]:
    try:
        return [part for item in _CONTENTS.items(record) for part in _CONTENTS.unwrapped(item)]
    except InputError as error:
        rejected.append((record, error.reason))
        return []


def _feedback(item: Any, record: Record) -> pb.Feedback | InputError:
    try:
        feedback = item if isinstance(item, pb.Feedback) else read_feedback(item)
        feedback.id = feedback.id or decode(record.key)
    except InputError as error:
        return error
    return feedback
