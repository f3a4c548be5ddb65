"""Mistakes with a world that would otherwise pass in silence."""

import pytest

from fsm_actors import Chart, UsageError, World
from fsm_actors.errors import FsmWarning


async def later():
    pass


def test_a_tick_hook_cannot_return_a_coroutine():
    world = World(headless=True)
    world.after_tick(lambda world: later())
    with pytest.raises(UsageError, match="a tick hook returned the coroutine later"):
        world.step()


def test_a_strategy_cannot_be_async():
    class Waiting:
        async def wait(self, me):
            return 1

    chart, world = Chart("c"), World(headless=True)
    chart.on_update(lambda: None)
    with pytest.raises(UsageError, match="wait returned the coroutine"):
        world.spawn(chart, update=Waiting())
        world.step(2)


def test_mail_with_a_field_called_type_gives_a_warning():
    world = World(headless=True)
    world.spawn(Chart("c").on("go", do=lambda me: me.send(me.ref, "buy", type="hat"))).send_nowait("go")
    with pytest.warns(FsmWarning, match="'buy' has a field called 'type'"):
        world.settle()


def test_restore_gives_a_new_world_of_the_class_that_it_is_called_on():
    class Town(World):
        def __init__(self):
            super().__init__(headless=True)
            self.spawn(chart, "mayor")

    seen = []
    chart = Chart("c").on("go", do=lambda me: seen.append(me.world))
    town = Town()
    with pytest.warns(FsmWarning, match="leaves this one as it is"):
        restored = town.restore(town.snapshot(), [chart], headless=True)
    restored.after_tick(seen.append)
    restored["mayor"].send_nowait("go")
    restored.step()
    assert type(restored) is Town and restored is not town and seen == [restored, restored]
