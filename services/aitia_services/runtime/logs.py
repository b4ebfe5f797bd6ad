"""A service's log: one JSON object a line, or text for a terminal, with the case in hand and no secret."""

import logging
import os
import queue
import sys
import threading
import time
from collections.abc import Hashable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from datetime import UTC, datetime

import msgspec

from aitia.prose import printable
from aitia_services.runtime import tracing
from aitia_services.runtime.secrets import redact

_BACKLOG = 10_000
_LAST_WORDS_SECONDS = 2
_QUIET_SECONDS = 60

case_id: ContextVar[str] = ContextVar("case_id", default="")
_quiet_until: dict[Hashable, float] = {}


@contextmanager
def about(case: str) -> Iterator[None]:
    """Give this case id to every line that is logged inside, by tasks and threads started there too."""
    token = case_id.set(case)
    try:
        yield
    finally:
        case_id.reset(token)


def seldom(log: logging.Logger, topic: Hashable, message: str) -> None:
    """Warn of something that may happen at every call, once a minute at most. Topics must be few."""
    if (now := time.monotonic()) >= _quiet_until.get(topic, now):
        _quiet_until[topic] = now + _QUIET_SECONDS
        log.warning("%s", message)


class Formatter(logging.Formatter):
    def __init__(self, as_json: bool):
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        message = redact(record.getMessage()).encode(errors="backslashreplace").decode()
        context = ({"case_id": case} if (case := case_id.get()) else {}) | tracing.ids()
        error = redact(self.formatException(record.exc_info)) if record.exc_info else ""
        error = error.encode(errors="backslashreplace").decode()
        if self._as_json:
            when = datetime.fromtimestamp(record.created, UTC)
            fields = {
                "time": when,
                "level": record.levelname.lower(),
                "logger": record.name,
                "message": message,
            }
            return msgspec.json.encode(fields | context | ({"error": error} if error else {})).decode()
        line = f"{self.formatTime(record)} {record.levelname} {message}" + (f" [case {case}]" if case else "")
        # What callers send must not start a line of its own, or steer the terminal.
        line = printable(line)
        return f"{line}\n{error}" if error else line


class Writer(logging.Handler):
    """Writes on a thread of its own: when nobody reads the log, lines are dropped and the service goes on."""

    def __init__(self, descriptor: int):
        super().__init__()
        self._descriptor = descriptor
        self._lines: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._dropped = 0
        self._thread = threading.Thread(target=self._write, name="log", daemon=True)
        self._thread.start()

    def emit(self, record: logging.LogRecord) -> None:
        if self._lines.qsize() >= _BACKLOG:
            self._dropped += 1
            return
        if dropped := self._dropped:
            self._dropped = 0
            text = f"{dropped} lines were dropped, as the log was not being read"
            self._put(logging.LogRecord(__name__, logging.WARNING, "", 0, text, None, None))
        self._put(record)

    def close(self) -> None:
        self._lines.put(b"")
        self._thread.join(_LAST_WORDS_SECONDS)
        super().close()

    def _put(self, record: logging.LogRecord) -> None:
        try:
            self._lines.put(f"{self.format(record)}\n".encode())
        except Exception:
            self.handleError(record)

    def _write(self) -> None:
        while line := self._lines.get():
            with suppress(OSError):
                while line:
                    line = line[os.write(self._descriptor, line) :]


@contextmanager
def written(style: str, level: str) -> Iterator[None]:
    """Log to standard error, in the style `json`, `text` or `auto`. Libraries only get to warn."""
    writer = Writer(sys.stderr.fileno())
    writer.setFormatter(Formatter(style == "json" or (style == "auto" and not sys.stderr.isatty())))
    threshold = logging.getLevelNamesMapping()[level.upper()]
    logging.basicConfig(handlers=[writer], level=max(threshold, logging.WARNING), force=True)
    logging.captureWarnings(True)
    for name in ("aitia_services", "aitia.jit"):
        logger = logging.getLogger(name)
        logger.handlers, logger.propagate = [], True
        logger.setLevel(threshold)
    try:
        yield
    finally:
        logging.getLogger().removeHandler(writer)
        writer.close()
