"""Classes of attrs and pydantic in scenarios, recordings, swarms and the commands."""

import json
from dataclasses import dataclass

import attrs
import pytest
from pydantic import BaseModel
from typer.testing import CliRunner

from fsm_actors import Chart, ChartError, Machine, SnapshotError, World
from fsm_actors.cli import app
from fsm_actors.store import record
from fsm_actors.swarm import Swarm, vectorized
from tests.inspector.worlds import inspected

PROGRAM = """
from decimal import Decimal
from pydantic import BaseModel, Field
from fsm_actors import Chart

class Address(BaseModel):
    city: str

class Till(BaseModel):
    owner: str = Field(alias="ownerName")
    total: Decimal = Field(Decimal(0), ge=0)
    address: Address | None = None

class Pay(BaseModel):
    amount: Decimal = Field(gt=0)

def take(me, event):
    me.data.total += event.amount

till = Chart("till", Till)
till.state("open").on(Pay, do=take)
"""
SCENARIO = """
python: shop.py
until: 0.1s
actors:
  - {chart: till, name: a, data: {owner: Ann, total: "1.50", address: {city: Ulm}}}
  - {chart: till, from: tills.csv}
events:
  - {at: 0.05s, to: "*", send: Pay, data: {amount: "0.25"}}
"""


@pytest.fixture
def command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in {"shop.py": PROGRAM, "shop.yaml": SCENARIO, "tills.csv": "name,owner,total\nb,Bo,2\n"}.items():
        (tmp_path / name).write_text(text, encoding="utf-8")
    return lambda line, **options: CliRunner().invoke(app, line.split(), **options)


def test_a_scenario_fills_models_and_its_recording_replays(command):
    done = command("run shop.yaml --json --record run.db")
    assert done.exit_code == 0, done.output
    data = [actor["data"] for actor in json.loads(done.stdout)["actors"].values()]
    assert data == [
        {"owner": "Ann", "total": "1.75", "address": {"city": "Ulm"}},
        {"owner": "Bo", "total": "2.25", "address": None},
    ]
    done = command("replay run.db --python shop.py")
    assert done.exit_code == 0, done.output


@pytest.mark.parametrize(
    "old, new, complaint",
    [
        ("{city: Ulm}", "{}", "city: Field required"),
        ('"1.50"', "-1", "'total' cannot be Decimal('-1'): Input should be greater"),
        ('"0.25"', "0", "does not fit the event 'Pay': amount"),
    ],
)
def test_a_value_that_a_model_refuses_is_named(command, tmp_path, old, new, complaint):
    (tmp_path / "shop.yaml").write_text(SCENARIO.replace(old, new), encoding="utf-8")
    done = command("run shop.yaml")
    assert done.exit_code and complaint in " ".join(done.output.split()) and "Traceback" not in done.output


def test_play_makes_the_event_and_reports_a_refusal(command):
    done = command("play shop.py:till --set owner=Ann", input="send Pay amount=2\nsend Pay amount=0\n")
    assert "total=Decimal('2')" in done.output and "amount: Input should be greater" in done.output


def test_a_recording_refuses_an_event_that_a_replay_could_not_make(tmp_path):
    class Stranger(BaseModel):
        pass

    world = World(headless=True)
    ref = world.spawn(Chart("c"))
    with record(world, tmp_path / "run.db"), pytest.raises(SnapshotError, match=r"register\(Stranger\)"):
        ref.send_nowait(Stranger())


def test_a_swarm_takes_models_as_events_and_refuses_data_that_validates():
    class Hit(BaseModel):
        damage: int

    @attrs.define
    class Body:
        hp: int = 9

    @attrs.frozen
    class Fixed:
        hp: int = 9

    @vectorized
    def wound(me, event):
        me.data.hp -= event.damage

    chart = Chart("c", Body)
    chart.state("well").on(Hit, to="hurt")
    chart.state("hurt").on_enter(wound)
    swarm = Swarm(chart, 2, data={"hp": [5, 6]})
    swarm.send(Hit(damage=2))
    assert swarm.to_frame()["hp"].tolist() == [3, 4]
    for cls in (Hit, Fixed):
        with pytest.raises(ChartError, match=f"{cls.__name__}.__setattr__ would have to run"):
            Swarm(Chart("c", cls), 2)


def test_a_given_start_runs_the_enter_hooks_on_the_way():
    @dataclass
    class Order:
        log: list

    chart = Chart("order", Order)
    outer = chart.state("open")
    for state in (outer, outer.state("new"), outer.state("paid")):
        state.on_enter(lambda me, event, name=state.name: me.data.log.append(f"{name} on {event.type}"))
    assert Machine(chart, Order([]), state="paid").data.log == ["open on start", "paid on start"]


@pytest.mark.asyncio
async def test_the_inspector_shows_the_fields_of_a_model():
    class Address(BaseModel):
        city: str

    class Till(BaseModel, extra="allow"):
        address: Address
        _secret: int = 1

    world = World(headless=True)
    world.spawn(Chart("till", Till), data=Till(address={"city": "Ulm"}, note=3))
    async with inspected(world) as ask:
        actor = (await ask("view", actor=0))["actor"]
    assert [row[:2] for row in actor["data"]] == [["address", "Address(city='Ulm')"], ["note", "3"]]
