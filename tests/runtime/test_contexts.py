"""A sender's `contextvars` reach the code that its mail runs."""

import threading
from contextvars import ContextVar, copy_context

import anyio
import pytest

from fsm_actors import Chart, World

REQUEST = ContextVar("request", default="none")


@pytest.fixture(params=["asyncio", "trio"])
def anyio_backend(request):
    return request.param


def under(request, function, *arguments, **keywords):
    def run():
        REQUEST.set(request)
        return function(*arguments, **keywords)

    return copy_context().run(run)


def seeing(label):
    return lambda me: me.shared.append((label, REQUEST.get()))


def listener():
    chart = Chart("listener")
    chart.state("only", subscribe="news").on("*", do=lambda me, event: me.shared.append((event.type, REQUEST.get())))
    return chart


def carrying(**options):
    return World(headless=True, shared=[], carry_context=True, **options)


@pytest.mark.anyio
@pytest.mark.parametrize("headless", [False, True])
@pytest.mark.parametrize("carry", [False, True])
async def test_each_ask_is_answered_in_its_own_context_if_the_world_is_told_to(headless, carry):
    chart, replies = Chart("desk"), {}
    chart.handle("sync")(lambda me: REQUEST.get())

    @chart.handle("async")
    async def _(me):
        await me.sleep(0)
        return REQUEST.get(), await me.ask("other", "sync"), await me.call(REQUEST.get)

    async def serve(request):
        REQUEST.set(request)
        replies[request] = await ref.ask("sync"), *await ref.ask("async")

    async with World(1000, headless=headless, carry_context=carry) as world:
        ref, _ = world.spawn(chart), world.spawn(chart, "other")
        async with anyio.create_task_group() as group:
            for request in "abc":
                group.start_soon(serve, request)
    assert (replies == {request: (request,) * 4 for request in "abc"}) is carry


def test_the_context_goes_along_a_chain_and_changes_go_only_forward():
    chart = Chart("link", data={"next": None})

    @chart.handle("token")
    def _(me):
        me.shared.append(REQUEST.get())
        REQUEST.set(f"{REQUEST.get()} {me.name}")
        if me.data.next:
            me.send(me.data.next, "token")

    with carrying() as world:
        last = world.spawn(chart, "z")
        world.spawn(chart, "y", {"next": last})
        first = world.spawn(chart, "x", {"next": "y"})
        for request in "ab":
            under(request, first.send_nowait, "token")
        world.settle()
        assert world.shared == ["a", "b", "a x", "b x", "a x y", "b x y"]
        assert REQUEST.get() == "none"


def test_mail_that_waits_keeps_its_context_and_timers_have_none():
    chart = Chart("sender")
    idle, armed = chart.state("idle"), chart.state("armed")
    idle.on("go", to=armed, do=lambda me: me.send_after(1, "one", "delayed"))
    armed.after(2, do=seeing("timer"))
    with carrying() as world:
        sender, one = world.spawn(chart), world.spawn(listener(), "one")
        under("a", sender.send_nowait, "go")
        under("b", one.pause)
        under("c", one.send_nowait, "held")
        under("d", world.publish, "news")
        world.step(seconds=1.5)
        under("e", one.resume)
        world.step(seconds=1)
        assert world.shared == [("held", "c"), ("news", "d"), ("delayed", "a"), ("timer", "none")]


def deferring():
    chart = Chart("worker")
    busy, idle, working = chart.state("busy", defer="job"), chart.state("idle"), chart.state("working")
    busy.on("free", to=idle, do=seeing("free"))
    idle.on("job", to=working, do=[seeing("job"), "emit('raised')"])
    working.on("raised", to="ending", do=seeing("raised"))
    chart.state("ending").always(to=idle, do=seeing("always"))
    return chart


@pytest.mark.parametrize("meanwhile", ["nothing", "reload", "rewind"])
def test_a_deferred_event_and_the_steps_that_it_causes_run_in_its_own_context(meanwhile):
    with carrying() as world:
        ref = world.spawn(deferring())
        for request in "ab":
            under(request, ref.send_nowait, "job")
        world.settle()
        under("c", ref.send_nowait, "free")
        if meanwhile == "reload":
            world.reload(deferring())
        if meanwhile == "rewind":
            mark = world.checkpoint()
            world.settle()
            world.rewind(mark)
        world.settle()
        assert world.shared == [("free", "c"), *((step, one) for one in "ab" for step in ("job", "raised", "always"))]


@pytest.mark.anyio
async def test_a_task_a_deferred_async_handler_and_a_watcher_get_the_context():
    chart, watcher = Chart("worker"), listener()
    watcher.on_enter(lambda me: me.watch("worker"))
    idle, working, free = chart.state("idle", defer="job"), chart.state("working", defer="job"), chart.state("free")
    idle.on("go", to=working)

    @working.task(done={"to": free, "do": seeing("done")})
    async def _(me):
        await me.sleep(1)
        seeing("task")(me)

    @free.handle("job")
    async def _(me):
        seeing("handler")(me)
        me.stop()

    async with carrying() as world:
        ref = world.spawn(chart, "worker")
        world.spawn(watcher)
        under("a", ref.send_nowait, "job")
        under("b", ref.send_nowait, "go")
        await world.run(2)
        assert world.shared == [("task", "b"), ("done", "b"), ("handler", "a"), ("stopped", "a")]


@pytest.mark.anyio
async def test_senders_in_other_threads_and_those_that_wait_for_room():
    async def send(request):
        REQUEST.set(request)
        await ref.send(request)

    async with World(shared=[], carry_context=True) as world:
        ref = world.spawn(listener(), mailbox=1)
        async with anyio.create_task_group() as group:
            for request in "abc":
                group.start_soon(send, request)
        for request, method in (("d", ref.send_threadsafe), ("e", ref.send_nowait)):
            thread = threading.Thread(target=under, args=(request, method, request))
            thread.start()
            thread.join()
        await ref.ask("last")
        assert sorted(world.shared) == [*((request, request) for request in "abcde"), ("last", "none")]


def test_a_grant_does_not_run_in_the_context_of_who_gave_the_units_back():
    chart = Chart("patient")
    chart.state("waiting").acquire("doctor", to="seen", do=seeing("granted"))
    chart.state("seen").on("leave", to="gone")
    chart.state("gone", final=True)
    with carrying() as world:
        world.resource("doctor")
        first, _ = world.spawn(chart), world.spawn(chart)
        under("a", first.send_nowait, "leave")
        world.settle()
        assert world.shared == [("granted", "none")] * 2


def test_a_restored_world_can_carry_contexts():
    with carrying() as world:
        under("a", world.spawn(chart := listener(), "one").send_nowait, "saved")
        restored = World.restore(world.snapshot(), [chart], headless=True, carry_context=True)
    under("b", restored["one"].send_nowait, "new")
    restored.settle()
    assert restored.shared == [("saved", "none"), ("new", "b")]
