"""Waiting for news, so that a job with nothing to do costs nothing."""

import asyncio
from contextlib import suppress


async def woken(event: asyncio.Event, seconds: float | None = None) -> None:
    """Wait until the event is set or the time is up, and clear it. An event serves one waiter."""
    if not event.is_set():
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await event.wait()
    event.clear()
