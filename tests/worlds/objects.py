"""Actors whose data and events are of pydantic, of attrs and of a plain class."""

import attrs
from pydantic import BaseModel, Field, PrivateAttr

from fsm_actors import Chart, Restart
from tests.worlds.plan import Feature, note


@attrs.frozen
class Coin:
    worth: int


class Gift(BaseModel, arbitrary_types_allowed=True):
    coins: list[Coin]


class Purse(BaseModel, extra="allow", arbitrary_types_allowed=True):
    owner: str = Field(alias="name")
    total: int = 0
    level: float = 0.0  # which the feature `Data` sets
    last: Gift | None = None
    _causes: list[str] = PrivateAttr(default_factory=list)


@attrs.define
class Jar:
    owner: str
    total: int = 0
    level: float = 0.0  # which the feature `Data` sets
    last: Gift | None = None
    _causes: list[str] = attrs.Factory(list)


class Sock:
    def __init__(self, owner):
        self.owner, self.total, self.level, self.last, self._causes = owner, 0, 0.0, None, []


def remember(me, event):
    me.data._causes[:] = [*me.data._causes[-2:], getattr(event, "type", "gift")]


def take(me, gift):
    me.data.last = gift
    me.data.total += sum(coin.worth for coin in gift.coins)
    note("own event")
    if me.data.total % 7 == 0:
        raise LookupError


class OwnObjects(Feature):
    share = 0.3
    evidence = ("own event",)

    def other_charts(self):
        self.charts = [Chart(cls.__name__.lower(), cls) for cls in (Purse, Jar, Sock)]
        for chart in self.charts:
            shut, ajar = chart.state("shut").defer(Gift), chart.state("ajar").on(Gift, do=take, to="shut")
            shut.after(3 / self.plan.rate, to=ajar).on_enter(remember)
        return self.charts

    def populate(self, world, dice):
        for chart, data in zip(self.charts, (Purse(name="a", tag=[1]), Jar("b"), Sock("c")), strict=True):
            world.spawn(chart, chart.name, data, on_error=Restart(limit=1000))

    def disturb(self, world, actor, dice):
        if actor.chart in self.charts:
            actor.send_nowait(Gift(coins=[Coin(dice.randint(1, 7))]))
