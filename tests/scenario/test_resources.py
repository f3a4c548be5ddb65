"""`resources:` in a scenario, and where a run shows them."""

import csv
import json
import pickle
from pathlib import Path

import pytest
from typer.testing import CliRunner

from fsm_actors import ChartError
from fsm_actors.cli import app
from fsm_actors.cluster import travel
from fsm_actors.cluster.sweeps.run import run_one
from fsm_actors.scenario import Run

PATIENT = "states: {waiting: {acquire: {resource: doctor, to: seen}}, seen: {after: {1.5s: gone}}, gone: {final: true}}"
CLINIC = """
rate: 1
timing: exact
until: 4s
params: {doctors: 2}
resources: {doctor: {capacity: $doctors}}
actors: {chart: patient.yaml, count: 5}
"""
# Two are seen at once, two after 1.5 s, and the last after 3 s.
FIGURES = {"capacity": 2, "in_use": 1, "waiting": 0, "granted": 5}
FIGURES |= {"mean_wait": 6 / 5, "mean_waiting": 6 / 4, "utilisation": 7 / 8}


def output(*words):
    done = CliRunner().invoke(app, words)
    assert done.exit_code == 0, done.output
    return done.stdout


def test_a_run_shows_its_resources(scenario):
    read = scenario(CLINIC, patient_yaml=PATIENT)
    result = json.loads(output("run", "scenario.yaml", "--json", "--out", "o.csv", "--every", "1s"))
    assert result["resources"] == {"doctor": FIGURES}
    rows = csv.DictReader(Path("o.csv").read_text().splitlines())
    assert [row["doctor.in_use"] + row["doctor.waiting"] for row in rows] == ["23", "23", "21", "10", "10"]
    assert "5 granted, mean wait 1.2s" in " ".join(output("run", "scenario.yaml").split())
    assert "mean_wait" in Run(read).world._repr_html_()
    row = pickle.loads(run_one(travel.pack(read), pickle.dumps((("doctors=5",), 0))))
    assert row["measures"] == {"doctor.mean_wait": 0, "doctor.mean_waiting": 0, "doctor.utilisation": 1.5 / 4}


def test_resources_are_the_same_after_a_resume_and_in_a_replay(scenario):
    whole = Run(scenario(CLINIC, patient_yaml=PATIENT)).play()
    output("run", "scenario.yaml", "--until", "1.7s", "--record", "run.db")
    assert json.loads(output("run", "scenario.yaml", "--resume", "run.db", "--json", "--out", "o.csv")) == whole
    assert json.loads(output("replay", "run.db", "--json")) == whole
    assert next(csv.DictReader(Path("o.csv").read_text().splitlines()))["time"] == "1.7"


def test_a_run_without_resources_does_not_mention_them(scenario):
    assert "resources" not in Run(scenario("actors: {chart: unit.yaml}")).play()
    assert "Resources" not in output("run", "scenario.yaml")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("{capacity: $doctors}", "4", "{capacity: 4}"),
        ("doctors: 2", "doctors: 2.5", "whole number"),
        ("$d", "$", "param"),
    ],
)
def test_a_bad_capacity_is_a_fault(scenario, old, new, message):
    with pytest.raises(ChartError, match=r"scenario\.yaml:6") as caught:
        scenario(CLINIC.replace(old, new), patient_yaml=PATIENT)
    assert message in str(caught.value)
