"""Timers that go by the calendar, and mail that carries its sender's context."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from fsm_actors.otel import OpenTelemetryObserver
from tests.worlds.plan import Feature, note, seconds

BERLIN = ZoneInfo("Europe/Berlin")
CLOCKS_GO_BACK = datetime(2030, 10, 27, 1, tzinfo=UTC)


class Calendar(Feature):
    """The clocks of Berlin go back at tick 20."""

    share = 0.4
    fields = (("dated", None),)
    evidence = ("saved start", "saved at", "fired by the calendar")

    def date_of(self, tick):
        return CLOCKS_GO_BACK + timedelta(seconds=(tick - 20) / self.plan.rate)

    def world_options(self, dice):
        return {"start": self.date_of(0)}

    def effect(self, me):
        me.data.dated = me.datetime.astimezone(BERLIN)

    def add_rules(self, place, dice):
        def soon(me):
            return me.datetime + timedelta(seconds=seconds(me, me.random.uniform(1, 9)))

        if dice.random() < 0.4:
            rule = place.rule(dice)
            rule["do"] = [rule["do"], lambda: note("fired by the calendar")]
            date = self.date_of(dice.uniform(0, 48))
            match dice.randrange(3):
                case 0:
                    place.state.at(soon, **rule)
                case 1:
                    place.state.at(date.astimezone(BERLIN).time(), tz=BERLIN, **rule)
                case 2:  # a move could enter it again, and a past time would then fire without end
                    place.state.at(date, do=rule["do"])


class Contexts(Feature):
    """A restore and a replay do not carry contexts, so this shows that doing so changes no run."""

    share = 0.3

    def world_options(self, dice):
        return {"carry_context": True}


class Telemetry(Feature):
    """A restored world does not get the observer, so this shows that it changes no run."""

    share = 0.2

    def prepare(self, world):
        world.observe(OpenTelemetryObserver())
