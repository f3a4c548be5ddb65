"""The seams that shards do not use."""

import pytest

from fsm_actors import Chart, World
from fsm_actors.runtime.kernel import Kernel, Seams
from fsm_actors.runtime.tasks.calls import Invoker


@pytest.mark.anyio
async def test_outside_calls_go_through_the_invoker_that_a_world_is_handed():
    class Canned(Invoker):
        async def invoke(self, request):
            function, args, _ = request
            return function.__name__, args

    class Offline(World):
        def _assemble(self, options, faces):
            return Kernel(options, faces, Seams(invoker=Canned))

    def charge(amount):
        raise AssertionError("the real call was made")

    chart = Chart("order")

    @chart.state("open").handle("pay")
    async def pay(me):
        return await me.call(charge, 5)

    async with Offline(headless=True) as world:
        assert await world.spawn(chart).ask("pay") == ("charge", (5,))
