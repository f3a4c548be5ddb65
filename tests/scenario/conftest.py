from pathlib import Path

import pytest

from fsm_actors.scenario import load_scenario

UNIT = """\
chart: unit
data: {hp: 100, speed: 1.0, label: plain, brave: false, seen: [], walked: 0}
states:
  idle:
    subscribe: alarm
    on:
      hit: {do: "hp -= event.damage; seen.append(now)"}
      alarm: {do: "seen.append('alarm')"}
      nap: asleep
      quit: gone
      listen: listening
  asleep: {after: {1h: idle}}
  listening: {poll: {events: [walk], do: walked += 1}}
  gone: {final: true}
"""


@pytest.fixture
def scenario(tmp_path, monkeypatch):
    """Writes a scenario beside unit.yaml and other files (`rules_py` is rules.py), and loads it."""
    monkeypatch.chdir(tmp_path)

    def make(text, **files):
        for name, content in {"unit_yaml": UNIT, "scenario_yaml": text, **files}.items():
            path = Path(".".join(name.replace("__dir__", "/").rsplit("_", 1)))
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_scenario("scenario.yaml")

    return make
