"""What the tools show of resources, and the examples."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import anyio
import pytest

from fsm_actors import Chart, World
from fsm_actors.chart.handles import model_of
from fsm_actors.describe import captions
from fsm_actors.store import Replay, record
from fsm_actors.views.lint import lint
from fsm_actors.views.player.session import Player

EXAMPLES = Path(__file__).parents[2] / "examples"


def worker(*, hears=True, rank="urgency"):
    chart = Chart("worker", {"urgency": 3, "floor": 1})
    waiting = chart.state("waiting").acquire("crane{floor}", amount=2, rank=rank, preempt=True, to="lifting")
    waiting.acquire("hoist", to="lifting")
    chart.state("lifting").on(["done", "preempted"] if hears else "done", to="waiting")
    return chart


def test_a_caption_has_all_the_words():
    first, second, *_ = map(captions.whole, model_of(worker()).rules())
    assert first == "acquire 2 × f'crane{floor}' (rank urgency, preempt) -> lifting"
    assert second == "acquire hoist -> lifting"


def test_check_finds_a_victim_that_would_not_hear():
    assert lint(model_of(worker())) == lint(model_of(worker(hears=False, rank=1))) == []
    (finding,) = lint(model_of(worker(hears=False)))
    assert "can be taken away from 'lifting'" in finding.message


def test_the_player_grants_until_a_resource_is_closed():
    async def play():
        player = Player(worker(), str)
        said = [await player.start()]
        said += [await player.do(line) for line in ("capacity crane1=0 hoist=0", "send done", "capacity hoist=1")]
        await player.close()
        return ["\n".join("".join(text for text, _ in line) for line in lines) for lines in said]

    start, _, closed, opened = anyio.run(play)
    assert "lifting  holds 2 × crane1 (rank 3)" in start
    assert "waiting  waits for 2 × crane1 (rank 3)  waits for hoist" in closed
    assert "lifting  holds hoist" in opened


def test_a_recording_can_start_after_a_grant_has_cancelled_a_task_that_never_began(tmp_path):
    async def never(me):
        raise AssertionError

    chart = Chart("quick")
    chart.state("waiting").acquire("desk", to="seen").task(never)
    chart.state("seen")

    async def run():
        async with World(headless=True) as world:
            world.resource("desk")
            world.spawn(chart)
            with record(world, tmp_path / "run.db"):
                await world.run(ticks=2)
            return world.digest()

    digest = anyio.run(run)
    with Replay(tmp_path / "run.db", [chart]) as replay:
        assert replay.seek(from_start=True).digest() == digest


@pytest.mark.slow
def test_the_machine_shop_agrees_with_the_machine_repair_model():
    shop = SimpleNamespace(**runpy.run_path(str(EXAMPLES / "machine_shop.py")))
    assert shop.theory()["chores done"] == pytest.approx(0.4845 * 252, rel=1e-3)  # the idle share is Erlang B(6, 10)
    assert shop.simulate(weeks=30) == pytest.approx(shop.theory(), rel=0.05)
