"""What left each domain: a file a day per domain, with one JSON object a line.

A line is handed to the operating system before its message is sent, so it outlives the process, and `sync`
takes it to the disk. Messages stay in protobuf, as turning them into JSON costs more than the call itself.
"""

import hashlib
import logging
import os
import threading
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from typing import NamedTuple

import msgspec
from google.protobuf.message import Message

from aitia.errors import AitiaError

MANAGER_LOG = "(manager)"  # who gave verdicts and changed models; no agent's name
_LARGEST_KEPT = 2**20

log = logging.getLogger(__name__)


class Record(msgspec.Struct, omit_defaults=True):
    time: datetime
    domain: str
    to: str
    method: str
    case_id: str = ""
    type: str = ""
    message: bytes = b""
    sha256: str = ""  # in place of a message as large as a model


class _File(NamedTuple):
    day: date
    descriptor: int


class AuditLog:
    def __init__(self, data_dir: Path, days: int):
        self._folder, self._days = data_dir / "audit", days
        self._files: dict[str, _File] = {}
        self.unsynced: set[int] = set()
        self._closing = threading.Lock()  # a descriptor must not be closed while another thread syncs it

    def record(
        self, domain: str, to: str, method: str, case: str = "", message: Message | None = None
    ) -> None:
        """Call it before sending. It raises if the line cannot be written, and then nothing may be sent."""
        record = Record(datetime.now(UTC), domain, to, method, case)
        if message is not None:
            record.type, record.message = message.DESCRIPTOR.full_name, message.SerializeToString()
            if len(record.message) > _LARGEST_KEPT:
                record.sha256, record.message = hashlib.sha256(record.message).hexdigest(), b""
        line = msgspec.json.encode(record) + b"\n"
        try:
            descriptor = self._open(domain, record.time.date())
            while line:
                line = line[os.write(descriptor, line) :]
        except OSError as error:
            self._close(domain)
            log.error("cannot write the audit log in %s: %s", self._folder / domain, error.strerror)
            raise AitiaError("the audit log cannot be written, so nothing leaves the domain") from None
        self.unsynced.add(descriptor)

    def sync(self) -> None:
        """May be called from another thread."""
        with self._closing:
            while self.unsynced:
                try:
                    os.fsync(self.unsynced.pop())
                except OSError as error:
                    log.error("cannot save the audit log in %s: %s", self._folder, error.strerror)

    def close(self) -> None:
        for domain in list(self._files):
            self._close(domain)

    def _open(self, domain: str, day: date) -> int:
        if (file := self._files.get(domain)) and file.day == day:
            return file.descriptor
        self._close(domain)
        folder = self._folder / domain
        for level in (self._folder.parent, self._folder, folder):
            level.mkdir(mode=0o700, parents=True, exist_ok=True)
        oldest = str(day - timedelta(self._days))
        for path in _days(folder):
            if path.stem < oldest:
                path.unlink(missing_ok=True)
        descriptor = os.open(folder / f"{day}.jsonl", os.O_RDWR | os.O_CREAT | os.O_APPEND, 0o600)
        self._files[domain] = _File(day, descriptor)
        size = os.fstat(descriptor).st_size
        if size and os.pread(descriptor, 1, size - 1) != b"\n":
            os.write(descriptor, b"\n")  # a line that a full disk cut short must not spoil the next
        return descriptor

    def _close(self, domain: str) -> None:
        if file := self._files.pop(domain, None):
            self.sync()
            with self._closing, suppress(OSError):
                os.close(file.descriptor)


def _days(folder: Path) -> list[Path]:
    return sorted(folder.glob("????-??-??.jsonl"))


def domains(data_dir: Path) -> list[str]:
    return sorted(path.name for path in (data_dir / "audit").glob("*/"))


def read(data_dir: Path, domain: str, since: date | None = None) -> Iterator[Record]:
    """A domain's records, oldest first. A damaged line is logged and passed over."""
    decoder = msgspec.json.Decoder(Record)
    for path in _days(data_dir / "audit" / domain):
        if since and path.stem < str(since):
            continue
        with path.open("rb") as lines:
            for number, line in enumerate(lines, 1):
                try:
                    yield decoder.decode(line)
                except ValueError:
                    log.warning("%s, line %d: skipped a damaged record", path, number)
