"""Messages a second among live actors, and round trips of a request from outside.

Ring: one token makes a lap of `size` actors, each of which counts it and passes it on with one hop less.
Fan: every actor is given a token of 5 hops at once. Ask: `size` requests, one at a time, to add 1 to a total.
"""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from benchmarks.common import Batch, check, live_world, on_asyncio
from fsm_actors import ActorRef, Chart, Context, Event

FAN_HOPS = 5


class Finish:
    """Counts the tokens that have run out of hops, and calls back at the last."""

    def __init__(self) -> None:
        self.left = 0
        self.done: Callable[[], object] = lambda: None

    def arrive(self) -> None:
        self.left -= 1
        if not self.left:
            self.done()

    async def expect(self, tokens: int) -> None:
        over = asyncio.Event()
        self.left, self.done = tokens, over.set
        await over.wait()


@dataclass
class Link:
    next: ActorRef[Link] | None = None
    count: int = 0


def _circle_ours(size: int, tokens: int, hops: int) -> Batch:
    chart, finish = Chart("link", data=Link), Finish()

    @chart.state("ready").handle("token")
    def pass_on(me: Context[Any], event: Event) -> None:
        data = me.data
        data.count += 1
        if event.hops > 1:
            me.send(data.next, "token", hops=event.hops - 1)
        else:
            finish.arrive()

    async def set_up() -> Any:
        world = await live_world()
        refs = [world.spawn(chart) for _ in range(size)]
        for ref, following in zip(refs, refs[1:] + refs[:1], strict=True):
            ref.set(next=following)

        async def batch() -> int:
            before = refs[-1].data.count
            for ref in refs[:tokens]:
                ref.send_nowait("token", hops=hops)
            await finish.expect(tokens)
            check(refs[-1].data.count - before, tokens * hops // size)
            return tokens * hops

        return batch

    return on_asyncio(set_up)


def _circle_asyncio(size: int, tokens: int, hops: int) -> Batch:
    finish, counts, tasks = Finish(), [0] * size, []

    async def link(number: int, inbox: asyncio.Queue[int], following: asyncio.Queue[int]) -> None:
        while True:
            left = await inbox.get()
            counts[number] += 1
            if left > 1:
                following.put_nowait(left - 1)
            else:
                finish.arrive()

    async def set_up() -> Any:
        queues: list[asyncio.Queue[int]] = [asyncio.Queue() for _ in range(size)]
        tasks.extend(asyncio.create_task(link(n, queues[n], queues[(n + 1) % size])) for n in range(size))

        async def batch() -> int:
            before = counts[-1]
            for queue in queues[:tokens]:
                queue.put_nowait(hops)
            await finish.expect(tokens)
            check(counts[-1] - before, tokens * hops // size)
            return tokens * hops

        return batch

    return on_asyncio(set_up)


def _circle_pykka(size: int, tokens: int, hops: int) -> Batch:
    import pykka

    counts, refs, arrived = [0] * size, [], threading.Semaphore(0)

    class PeerLink(pykka.ThreadingActor):
        use_daemon_thread = True

        def __init__(self, number: int) -> None:
            super().__init__()
            self.number = number

        def on_receive(self, left: int) -> None:
            counts[self.number] += 1
            if left > 1:
                refs[(self.number + 1) % size].tell(left - 1)
            else:
                arrived.release()

    refs.extend(PeerLink.start(number) for number in range(size))

    def batch() -> int:
        before = counts[-1]
        for ref in refs[:tokens]:
            ref.tell(hops)
        for _ in range(tokens):
            arrived.acquire()
        check(counts[-1] - before, tokens * hops // size)
        return tokens * hops

    return batch


def ring_ours(size: int) -> Batch:
    return _circle_ours(size, 1, size)


def ring_asyncio(size: int) -> Batch:
    return _circle_asyncio(size, 1, size)


def ring_pykka(size: int) -> Batch:
    return _circle_pykka(size, 1, size)


def fan_ours(size: int) -> Batch:
    return _circle_ours(size, size, FAN_HOPS)


def fan_asyncio(size: int) -> Batch:
    return _circle_asyncio(size, size, FAN_HOPS)


def fan_pykka(size: int) -> Batch:
    return _circle_pykka(size, size, FAN_HOPS)


def _asking(size: int, ask: Callable[[str], Any]) -> Any:
    async def batch() -> int:
        first = total = await ask("add")
        for _ in range(size - 1):
            total = await ask("add")
        check(total - first, size - 1)
        return size

    return batch


def ask_ours(size: int) -> Batch:
    chart = Chart("adder", data=Link)

    @chart.state("ready").handle("add")
    def add(me: Context[Link]) -> int:
        me.data.count += 1
        return me.data.count

    async def set_up() -> Any:
        return _asking(size, (await live_world()).spawn(chart).ask)

    return on_asyncio(set_up)


def ask_asyncio(size: int) -> Batch:
    tasks = []

    async def adder(inbox: asyncio.Queue[asyncio.Future[int]]) -> None:
        total = 0
        while True:
            reply = await inbox.get()
            total += 1
            reply.set_result(total)

    async def set_up() -> Any:
        loop = asyncio.get_running_loop()
        inbox: asyncio.Queue[asyncio.Future[int]] = asyncio.Queue()
        tasks.append(asyncio.create_task(adder(inbox)))

        def ask(_: str) -> asyncio.Future[int]:
            inbox.put_nowait(reply := loop.create_future())
            return reply

        return _asking(size, ask)

    return on_asyncio(set_up)


def ask_pykka(size: int) -> Batch:
    import pykka

    class Adder(pykka.ThreadingActor):
        use_daemon_thread = True
        total = 0

        def on_receive(self, message: str) -> int:
            self.total += 1
            return self.total

    ref = Adder.start()

    def batch() -> int:
        totals = [ref.ask("add") for _ in range(size)]
        check(totals[-1] - totals[0], size - 1)
        return size

    return batch
