"""Threads that do blocking work for the event loop."""

import asyncio
import threading
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue
from typing import Any, TypeVar

_Result = TypeVar("_Result")


class Threads:
    """They start as they are needed. A call costs less than half of what it does through an executor."""

    def __init__(self, name: str, most: int = 1):
        self._name, self._most = name, most
        self._threads: list[threading.Thread] = []
        self._calls: SimpleQueue[tuple[asyncio.Future[Any], Callable[[], Any]] | None] = SimpleQueue()
        self._in_hand = 0
        self._closed = False

    async def run(self, work: Callable[..., _Result], *arguments: object) -> _Result:
        """Work starts in the order of the calls, unless its caller has been cancelled by then."""
        if self._closed:  # a new thread could take the signal to stop that another is waiting for
            raise RuntimeError(f"the threads of {self._name} have been closed")
        if len(self._threads) <= min(self._in_hand, self._most - 1):
            self._threads.append(threading.Thread(target=self._serve, name=self._name, daemon=True))
            self._threads[-1].start()
        done: asyncio.Future[_Result] = asyncio.get_running_loop().create_future()
        self._calls.put((done, lambda: work(*arguments)))
        self._in_hand += 1
        return await done

    async def close(self) -> None:
        """Wait for the work in hand."""
        threads, self._threads, self._closed = self._threads, [], True
        for _ in threads:
            self._calls.put(None)
        for thread in threads:
            await asyncio.to_thread(thread.join)

    def _serve(self) -> None:
        while call := self._calls.get():
            self._do(*call)
            del call  # or its arguments and result would stay in memory until the next one

    def _do(self, done: asyncio.Future[Any], work: Callable[[], Any]) -> None:
        try:
            outcome = done.set_result, None if done.cancelled() else work()
        except BaseException as error:
            outcome = done.set_exception, error
        with suppress(RuntimeError):  # the loop has closed
            done.get_loop().call_soon_threadsafe(self._settle, done, *outcome)

    def _settle(self, done: asyncio.Future[Any], tell: Callable[[Any], None], outcome: object) -> None:
        self._in_hand -= 1
        if not done.cancelled():
            tell(outcome)
