import asyncio
import threading

import pytest

from aitia_services.runtime.threads import Threads


async def test_work_runs_in_order_unless_its_caller_has_gone():
    thread, done, release = Threads("test"), [], threading.Event()
    first = asyncio.create_task(thread.run(release.wait))
    calls = [asyncio.create_task(thread.run(done.append, number)) for number in range(3)]
    await asyncio.sleep(0)
    first.cancel()
    calls[1].cancel()
    release.set()
    with pytest.raises(ZeroDivisionError):
        await thread.run(divmod, 1, 0)
    await thread.close()
    assert done == [0, 2]


async def test_threads_start_as_they_are_needed_and_end():
    threads, meeting = Threads("counted", 3), threading.Barrier(3, timeout=30)

    def running():
        return sum(thread.name == "counted" for thread in threading.enumerate())

    assert [await threads.run(running) for _ in range(2)] == [1, 1]
    await asyncio.gather(*(threads.run(meeting.wait) for _ in range(6)))
    assert running() == 3
    await threads.close()
    assert running() == 0


async def test_work_that_its_caller_gave_up_on_holds_up_no_other():
    threads, begun, release = Threads("test", 2), threading.Event(), threading.Event()
    stuck = asyncio.create_task(threads.run(lambda: begun.set() or release.wait(30)))
    await asyncio.to_thread(begun.wait)
    stuck.cancel()
    await asyncio.wait([stuck])
    assert len({await threads.run(threading.get_ident), threads._threads[0].ident}) == 2
    release.set()
    await threads.close()


async def test_a_call_that_comes_while_it_closes_is_refused():
    thread, release = Threads("test"), threading.Event()
    busy, closing = asyncio.create_task(thread.run(release.wait)), asyncio.create_task(thread.close())
    await asyncio.sleep(0)
    try:
        with pytest.raises(RuntimeError, match="closed"):
            await asyncio.wait_for(thread.run(int), 5)
    finally:
        release.set()
    await asyncio.gather(busy, closing)
