"""`at`, `me.datetime` and `start`."""

import copy
import json
from datetime import UTC, date, datetime, time, timedelta, timezone
from zoneinfo import ZoneInfo

import pytest
import yaml

from fsm_actors import Chart, ChartError, DataError, Machine, SnapshotError, UsageError, World, load
from fsm_actors.api.world import monitor_of
from fsm_actors.chart.dates import next_occurrence
from fsm_actors.runtime.core.actor import actor_of
from fsm_actors.store import Replay, record, resume
from fsm_actors.swarm import Swarm
from fsm_actors.views.inspector.actors import _timers

BERLIN = ZoneInfo("Europe/Berlin")
MONDAY = datetime(2030, 1, 7, tzinfo=UTC)
HOUR = timedelta(hours=1)


def utc(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC)


def note(me):
    me.data.fired.append(me.datetime)


def alarm(when, again=False, **words):
    chart = Chart("alarm", data={"fired": [], "when": None})
    main = chart.state("main").at(when, do=note, **words, **({"to": "main"} if again else {}))
    main.on("nap", push="napping")
    chart.state("napping").on("wake", pop=True)
    return chart


def exact(start=MONDAY):
    return World(headless=True, timing="exact", start=start)


def through_json(saved):
    return json.loads(json.dumps(saved))


@pytest.mark.parametrize("options", [{"timing": "exact", "rate": 0.37}, {"timing": "tick"}, {"rate": 1 / 1800}])
@pytest.mark.parametrize(
    ("start", "expected"),
    [
        ("2030-03-30 00:00", ["2030-03-30 01:30", "2030-03-31 01:30", "2030-04-01 00:30"]),  # 02:30 is skipped
        ("2030-10-26 00:00", ["2030-10-26 00:30", "2030-10-27 00:30", "2030-10-28 01:30"]),  # 02:30 comes twice
        ("2030-10-27 01:00", ["2030-10-28 01:30", "2030-10-29 01:30"]),  # entered between the two
        ("2030-01-07 01:30", ["2030-01-08 01:30", "2030-01-09 01:30", "2030-01-10 01:30"]),  # entered at that time
    ],
)
def test_a_daily_rule_follows_the_clocks_of_its_zone(start, expected, options):
    with World(headless=True, start=utc(start), **options) as world:
        ref = world.spawn(alarm("02:30", again=True, tz="Europe/Berlin"))
        world.step(seconds="3d")
        assert ref.data.fired == list(map(utc, expected))


@pytest.mark.parametrize("name", ["America/Nuuk", "America/Havana", "Australia/Lord_Howe", "Pacific/Kiritimati"])
def test_the_next_time_of_day_is_the_one_that_watching_the_clocks_finds(name):
    zone, step = ZoneInfo(name), timedelta(minutes=30)
    days = [MONDAY + timedelta(days=day) for day in range(365)]
    changes = [
        day for day in days if day.astimezone(zone).utcoffset() != (day + 24 * HOUR).astimezone(zone).utcoffset()
    ]
    for day in changes or days[:1]:
        shown = {day + step * count: (day + step * count).astimezone(zone) for count in range(-100, 200)}
        for wanted in (time(hour, minute) for hour in (23, 0, 1, 2) for minute in (0, 30)):
            firings = {local.date(): instant for instant, local in reversed(shown.items()) if local.time() == wanted}
            for instant in shown:  # a time that no clock has shown is read by the offset from before the change
                local = instant + (instant - 2 * HOUR).astimezone(zone).utcoffset()
                if local.time() == wanted:
                    firings.setdefault(local.date(), instant)
            for entry in list(shown)[60:160]:
                expected = min(one for one in firings.values() if one > entry)
                assert next_occurrence(wanted.replace(tzinfo=zone), entry) == expected


@pytest.mark.parametrize(
    ("when", "tz"),
    [
        ("9:00", "Europe/Berlin"),
        (time(9), BERLIN),
        (time(9, tzinfo=BERLIN), None),
        (datetime(2030, 1, 7, 9, tzinfo=BERLIN), None),
        (datetime(2030, 1, 7, 9), "Europe/Berlin"),
        ("2030-01-07T08:00:00Z", None),
        ("2030-01-07 03:00-05:00", "Asia/Tokyo"),
    ],
)
@pytest.mark.parametrize("way", ["written", "expression", "function"])
def test_each_spelling_fires_once_at_its_time(when, tz, way):
    chart = alarm({"written": when, "expression": "when", "function": lambda me: me.data.when}[way], tz=tz)
    machine = Machine(chart, {"when": when}, start=MONDAY, timing="exact")
    machine.tick("3d")
    assert machine.data.fired == [MONDAY + 8 * HOUR]
    assert machine.datetime == MONDAY + 72 * HOUR


def test_microseconds_are_kept():
    start = MONDAY.replace(microsecond=123_457)
    for microsecond in range(0, 10**6, 99_991):
        when = (MONDAY + HOUR).replace(microsecond=microsecond)
        machine = Machine(alarm(when), start=start, timing="exact")
        machine.tick("2h")
        assert machine.data.fired == [when]


def test_a_past_time_fires_at_once_as_the_event_at():
    chart = Chart("late", data={"heard": ""})
    chart.state("a").at(MONDAY - HOUR, to="b", do="heard = f'{event.type} {now} {me.datetime.year}'")
    chart.state("b")
    with exact() as world:
        ref = world.spawn(chart)
        world.step(seconds=1)
        assert ref.data.heard == "at 0.0 2030"


def test_a_guard_is_asked_at_the_time_and_explain_can_read_the_calendar():
    chart = Chart("weekdays", data={"fired": []})
    main = chart.state("main").on("ask", when=lambda me: me.datetime.hour < 12, to="main")
    main.at("09:00", tz="UTC", when=lambda me: me.datetime.weekday() < 5, do=note, to="main")
    main.after("1d", to="main")
    machine = Machine(chart, start=MONDAY + 4 * 24 * HOUR, timing="exact")
    assert machine.explain("ask").outcome == "taken"
    machine.tick("108h")
    assert [fired.strftime("%a") for fired in machine.data.fired] == ["Fri", "Mon", "Tue"]
    assert machine.explain("ask").outcome == "unhandled"


def test_expressions_compute_with_datetimes():
    states = {
        "a": {"enter": "ends = me.datetime + grace", "at": {"ends": "b"}},
        "b": {"after": {"(ends + grace) - me.datetime": {"when": "me.datetime > ends", "to": "c"}}},
        "c": {},
    }
    chart = Chart.from_dict({"chart": "c", "data": {"ends": None}, "states": states}, bindings={"grace": HOUR})
    machine = Machine(chart, start=MONDAY, timing="exact")
    assert [machine.tick("1h") or machine.states[-1] for _ in range(2)] == ["b", "c"]


@pytest.mark.parametrize("timing", ["exact", "tick"])
@pytest.mark.parametrize("what", ["state", "actor"])
@pytest.mark.parametrize(("hours", "fires"), [(3, 8), (10, 11)])
def test_a_pause_does_not_move_the_time(what, hours, fires, timing):
    chart = alarm("08:00", tz="UTC")
    world = World(1 / 3600, headless=True, timing=timing, start=MONDAY)
    ref = world.spawn(chart, "one")
    world.step(seconds="1h")
    ref.send_nowait("nap") if what == "state" else ref.pause()
    world.step(seconds=hours * 3600)
    restored = World.restore(through_json(world.snapshot()), [chart], headless=True)
    assert restored.digest() == world.digest()
    for one in (world, restored):
        assert one["one"].data.fired == []
        one["one"].send_nowait("wake") if what == "state" else one["one"].resume()
        one.step(seconds="1d")
        assert one["one"].data.fired == [MONDAY + (fires + (timing == "tick" and fires > 8)) * HOUR]


@pytest.mark.parametrize(
    ("when", "tz", "message"),
    [
        ("09:00", None, "no time zone; add `tz`"),
        (datetime(2030, 1, 1), None, "no time zone"),
        ("09:00", "Berlin", "did you mean 'Europe/Berlin'"),
        ("09:00", "../x", "no time zone '../x'"),
        ("09:00", "Europe", "no time zone 'Europe'"),
        ("09:00", 2, "`tz` takes the name"),
        ("25:00", "UTC", "hour must be in"),
        ("9am", "UTC", "is not a time"),
        ("2030-01-31", "UTC", "is not a time"),
        (date(2030, 1, 31), "UTC", "takes a time of day or a datetime.*add the time of day"),
        (HOUR, "UTC", "use `after`"),
        (datetime.min.replace(tzinfo=timezone(HOUR)), None, "outside the calendar"),
    ],
)
def test_a_bad_time_is_refused_with_its_line_or_when_it_is_read(when, tz, message):
    with pytest.raises(ChartError, match=rf"test_calendar.py:\d+.*{message}"):
        Machine(alarm(when, tz=tz), start=MONDAY)
    with pytest.raises((DataError, ChartError), match=message):
        Machine(alarm("when", tz=tz), {"when": when}, start=MONDAY)


@pytest.mark.parametrize("start", [datetime(2030, 1, 1), "2030-01-01 09:00", "09:00", 5, date(2030, 1, 1)])
def test_a_start_needs_a_zone(start):
    with pytest.raises(DataError, match="`start` takes a date and time with a zone"):
        World(start=start)


def test_without_a_start_the_calendar_is_refused_before_anything_runs():
    chart, plain = alarm("09:00", tz="UTC"), Chart("alarm", data={"fired": [], "when": None})
    plain.state("main").handle("date")(lambda me: me.datetime)
    world = World(headless=True)
    ref = world.spawn(plain)
    attempts = [
        *[lambda: world.spawn(chart)] * 2,
        lambda: world.reload(chart),
        lambda: World.restore(world.snapshot(), [chart], headless=True),
        lambda: Machine(chart),
        lambda: Machine.restore(chart, Machine(plain).snapshot()),
    ]
    for attempt in attempts:
        with pytest.raises(ChartError, match=r"test_calendar.py:\d+.*`at 09:00 UTC` needs to know the date.*start="):
            attempt()
    assert world.actors == [ref] and ref.chart is plain
    with pytest.raises(UsageError, match="needs to know the date"):
        Machine(plain).send("date")


def test_the_inspector_counts_down_through_a_pause():
    with exact() as world:
        ref = world.spawn(alarm("08:00", tz="UTC"))
        ref.send_nowait("nap")
        world.step(seconds="3h")
        assert list(_timers(actor_of(ref), monitor_of(world))) == [["at 08:00 UTC", "main", 5 * 3600, False]]


def test_a_swarm_refuses_the_calendar_by_name():
    states = {"a": {"at": {"09:00": {"tz": "UTC", "when": "me.datetime.hour > 1"}}}}
    with pytest.raises(ChartError, match=r"(?s)at 09:00 UTC.*me\.datetime"):
        Swarm(Chart.from_dict({"chart": "c", "states": states}), 2)


# Saving


def test_a_machine_keeps_its_calendar_in_snapshots_and_copies():
    machine = Machine(chart := alarm("08:00", tz="UTC"), start=MONDAY, timing="exact")
    machine.tick("1h")
    saved = through_json(machine.snapshot())
    for twin in (Machine.restore(chart, saved), copy.deepcopy(machine)):
        twin.tick("1d")
        assert twin.data.fired == [MONDAY + 8 * HOUR]
    saved["clock"]["start"] = "soon"
    with pytest.raises(SnapshotError):
        Machine.restore(chart, saved)


@pytest.mark.parametrize("fold", [0, 1])
@pytest.mark.parametrize("day", [(3, 31), (10, 27)], ids=["skipped", "repeated"])
def test_a_datetime_in_data_comes_back_as_it_was(day, fold):
    when, chart = datetime(2030, *day, 2, 30, tzinfo=BERLIN, fold=fold), alarm("when")
    world = exact()
    world.spawn(chart, "one", {"when": when})
    restored = World.restore(through_json(world.snapshot()), [chart], headless=True)
    assert repr(restored["one"].data.when) == repr(when)
    assert restored.digest() == world.digest()


@pytest.mark.parametrize("paused", [False, True])
@pytest.mark.parametrize(
    ("old", "new", "hours"),
    [
        (("08:00", "UTC"), ("08:00", "UTC"), [8]),
        (("08:00", "UTC"), ("10:00", "UTC"), [10]),
        (("08:00", "UTC"), ("08:00", "Europe/Berlin"), [7]),
        (("08:00", "UTC"), ("02:00", "UTC"), [3]),  # it has passed since entry
        (("01:00", "UTC"), ("10:00", "UTC"), [1]),  # it has fired in this visit
        (("08:00", "UTC"), ("when", None), [20]),
        (("when", None), ("08:00", "UTC"), [8]),
        (("when", None), ("when or 0", None), [12]),  # code is read on entry only
    ],
)
def test_a_reload_fits_the_timer_to_the_new_chart(old, new, hours, paused):
    with exact() as world:
        ref = world.spawn(alarm(old[0], tz=old[1], id="bell"), data={"when": MONDAY + 12 * HOUR})
        world.step(seconds="3h")
        ref.set(when=MONDAY + 20 * HOUR)
        ref.send_nowait("nap" if paused else "nothing")
        world.settle()
        world.reload(alarm(new[0], tz=new[1], id="bell"))
        ref.send_nowait("wake")
        world.step(seconds="2d")
        assert ref.data.fired == [MONDAY + hour * HOUR for hour in hours]


def test_a_start_changes_no_digest():
    chart = Chart("plain")
    chart.state("a").after(5, to="a")
    worlds = [exact(start) for start in (None, MONDAY)]
    for world in worlds:
        world.spawn(chart)
        world.step(seconds=7)
    assert worlds[0].digest() == worlds[1].digest()
    assert "start" not in worlds[0].snapshot()


@pytest.mark.asyncio
async def test_a_live_world_begins_when_it_opens_and_its_recording_repeats_that(tmp_path):
    chart = alarm(lambda me: me.datetime + timedelta(milliseconds=5))
    world = World(500)
    before = datetime.now(UTC)
    async with world:
        start = world.datetime - timedelta(seconds=world.now)
        assert before <= start <= datetime.now(UTC)
        with record(world, tmp_path / "run.db"):
            ref = world.spawn(chart, "one")
            await world.run(until=lambda _: ref.data.fired)
        fired = list(ref.data.fired)
    with Replay(tmp_path / "run.db", [chart]) as replay:
        assert replay.seek(from_start=True)["one"].data.fired == fired
    async with World(500) as world, resume(world, tmp_path / "run.db", [chart]):
        assert world.datetime - timedelta(seconds=world.now) == start


def test_a_recording_that_had_no_calendar_can_be_resumed_with_one(tmp_path):
    chart, path = alarm("08:00", tz="UTC"), tmp_path / "run.db"
    with exact(None) as world, record(world, path):
        world.step(seconds="1h")
    with exact() as world, resume(world, path, [chart]):
        world.spawn(chart, "one")
        world.step(seconds="1d")
    with Replay(path, [chart]) as replay:
        assert replay.seek(from_start=True)["one"].data.fired == [MONDAY + 8 * HOUR]


# Files

FILES = {
    "a.yaml": """
states:
  a:
    at:
      10:30: {tz: Europe/Berlin, to: b}
  b: {at: {2030-01-07 12:00:00Z: c}}
  c: {}
""",
    "a.toml": """
states.a.at."10:30" = {tz = "Europe/Berlin", to = "b"}
states.b.at."2030-01-07T12:00Z" = "c"
states.c = {}
""",
}


@pytest.mark.parametrize("name", [*FILES, "parsed elsewhere"])
def test_at_in_files(name, tmp_path):
    if name in FILES:
        (tmp_path / name).write_text(FILES[name])
        chart = load(tmp_path / name)
    else:
        with pytest.raises(ChartError, match="630 is a number and no time; write a time of day in quotes"):
            Chart.from_dict(yaml.safe_load(FILES["a.yaml"]))
        chart = Chart.from_dict(yaml.safe_load(FILES["a.yaml"].replace("10:30", "'10:30'")))
    machine = Machine(chart, start=MONDAY + 9 * HOUR)
    assert "".join(machine.tick("30 min") or machine.states[-1] for _ in range(6)) == "bbbbbc"


def test_a_time_in_the_wrong_place_is_explained():
    with pytest.raises(ChartError, match="make the time the key"):
        Chart.from_dict({"states": {"a": {"at": {"time": "09:00", "tz": "UTC", "to": "a"}}}})
