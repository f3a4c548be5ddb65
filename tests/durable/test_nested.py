"""Changes to the classes of the objects inside the data, in deploys, restores and reloads."""

import dataclasses
import warnings
from typing import NamedTuple

import attrs
import pydantic
import pytest

from fsm_actors import Chart, FsmWarning, Machine, SnapshotError, UnknownName, UsageError, World
from fsm_actors.durable import DurableWorld

pytestmark = pytest.mark.anyio
MAKERS = {
    "dataclass": lambda fields: dataclasses.make_dataclass("Card", [(name, *one) for name, one in fields.items()]),
    "pydantic": lambda fields: pydantic.create_model("Card", **fields),
    "attrs": lambda fields: attrs.define(
        type("Card", (), {"__annotations__": kinds(fields), **{name: one[1] for name, one in fields.items()}})
    ),
    "tuple": lambda fields: with_defaults(NamedTuple("Card", list(kinds(fields).items())), fields),
}
every_sort = pytest.mark.parametrize("sort", MAKERS)
RENAME = {"card.token": "card.key"}


def kinds(fields):
    return {name: kind for name, (kind, _) in fields.items()}


def with_defaults(cls, fields):
    cls._field_defaults = {name: default for name, (_, default) in fields.items()}
    return cls


def version(sort, holder="card", **fields):
    card = MAKERS[sort]({name: (type(default), default) for name, default in fields.items()})
    spares = ("spares", list[card], dataclasses.field(default_factory=list))
    chart = Chart("sub", data=dataclasses.make_dataclass("Sub", [(holder, card | None, None), spares]))
    chart.state("active").on("touch", do=lambda me: None)
    return chart, card


async def stored(tmp_path, sort):
    chart, card = version(sort, token="", uses=0)
    async with DurableWorld(tmp_path / "shop.db", charts=[chart]) as shop:
        await shop.spawn(chart, "S", {"card": card(token="a", uses=1), "spares": [card(token="b", uses=2)]})
    return tmp_path / "shop.db"


async def deployed(path, chart, renames=None):
    async with DurableWorld(path, charts=[chart], rename_fields=renames) as shop:
        await shop["S"].ask("touch")
        return (await shop["S"].read()).data


@every_sort
async def test_a_nested_field_that_is_gone_is_a_misfit_until_it_is_renamed_or_dropped(tmp_path, sort):
    path, (renamed, _), (less, _) = await stored(tmp_path, sort), version(sort, key="", uses=0), version(sort, key="")
    with pytest.raises(SnapshotError, match=r"Card no longer has the field 'token'.*'Card.token': None"):
        await deployed(path, renamed)
    for renames in (RENAME, None):  # the second time, it has been written under the new name
        data = await deployed(path, renamed, renames)
        assert (data.card.key, data.spares[0].key, hasattr(data.card, "token")) == ("a", "b", False)
    with pytest.raises(SnapshotError, match="no longer has the field 'uses'"):
        await deployed(path, less)
    assert not hasattr((await deployed(path, less, {"Card.uses": None})).card, "uses")


async def test_a_holder_and_its_field_can_be_renamed_together(tmp_path):
    path, (chart, _) = await stored(tmp_path, "pydantic"), version("pydantic", "method", key="", uses=0)
    data = await deployed(path, chart, {"card": "method", "card.token": "method.key"})
    assert data.method.model_dump(exclude_unset=True) == {"key": "a", "uses": 1}


@every_sort
async def test_a_nested_field_of_a_new_type_is_checked(tmp_path, sort):
    path = await stored(tmp_path, sort)
    with pytest.raises(SnapshotError, match="in the class Card, the field 'token' takes int, not str"):
        await deployed(path, version(sort, token=0, uses=0)[0])
    assert repr((await deployed(path, version(sort, token="", uses=0.0)[0])).card.uses) == "1.0"


async def test_what_the_program_itself_has_put_into_an_object_is_no_misfit(tmp_path):
    chart, card = version("dataclass", token="")
    odd = card(token=7)
    odd.note = "never declared"
    async with DurableWorld(tmp_path / "shop.db", charts=[chart]) as shop:
        await shop.spawn(chart, "S", {"card": odd})
    data = await deployed(tmp_path / "shop.db", version("dataclass", token="", added=3)[0])
    assert vars(data.card) == {"token": 7, "note": "never declared", "added": 3}


async def test_mistaken_renames_are_refused_on_opening(tmp_path):
    chart, _ = version("dataclass", token="", key="")
    for renames in (RENAME, {"card.token": None}):
        with pytest.raises(UsageError, match="still has"):
            await deployed(tmp_path / "shop.db", chart, renames)
    for renames in ({"card.old": "card.kye"}, {"old": "card.key"}):
        with pytest.raises(UnknownName, match="no data field"):
            await deployed(tmp_path / "shop.db", chart, renames)


async def test_a_waiting_event_keeps_a_renamed_field(tmp_path):
    old, new = (dataclasses.make_dataclass("Pay", [(name, int, 0)]) for name in ("sum", "cents"))
    chart = Chart("till", data={"paid": 0})
    chart.state("open").on(new, do="paid = event.cents")
    async with DurableWorld(path := tmp_path / "shop.db", charts=[chart]) as shop:
        await shop.spawn(chart, "T")
    async with DurableWorld(path) as sender:
        await sender["T"].send(old(5))
    async with DurableWorld(path, charts=[chart]) as shop:
        await shop.settle()
        [item] = await shop.set_aside()
        assert "Pay no longer has the field 'sum'" in item.error
    async with DurableWorld(path, charts=[chart], rename_fields={"Pay.sum": "Pay.cents"}) as shop:
        await shop.retry(item)
        await shop.settle()
        assert (await shop["T"].read()).data.paid == 5


@every_sort
def test_a_restore_warns_or_renames_and_a_reload_warns(sort):
    (old, card), (new, _) = version(sort, token=""), version(sort, key="")
    machine = Machine(old, {"card": card(token="a")}).snapshot()
    with World(headless=True) as world:
        world.spawn(old, name="S", data={"card": card(token="a")})
        saved = world.snapshot()
        with pytest.raises(UnknownName, match="only a restore"):
            world.reload(new, rename_fields=RENAME)
        with pytest.warns(FsmWarning, match="Card.token is gone or has a new type"):
            world.reload(new)

    def from_world(**options):
        with World.restore(saved, [new], headless=True, **options) as restored:
            return restored["S"].data

    for restore in (lambda **options: Machine.restore(new, machine, **options).data, from_world):
        with pytest.warns(FsmWarning, match="Card no longer has the field 'token'"):
            assert restore().card.key == ""
        with warnings.catch_warnings(action="error"):
            assert restore(rename_fields=RENAME).card.key == "a"


@every_sort
def test_a_restore_warns_of_text_in_a_nested_field_that_now_takes_a_number(sort):
    (old, card), (new, _) = version(sort, token=""), version(sort, token=0)
    saved = Machine(old, {"card": card(token="7")}).snapshot()
    with pytest.warns(FsmWarning, match="Card.token takes int, but keeps its saved str"):
        assert Machine.restore(new, saved).data.card.token == "7"
