"""`resources:` in a scenario, and where a run shows them."""

import csv
import json
from pathlib import Path

import pytest
from typer.testing import CliRunner

from fsm_actors import ChartError, FsmWarning, UsageError
from fsm_actors.cli import app
from fsm_actors.cluster import packing
from fsm_actors.cluster.sweeps.run import run_one
from fsm_actors.scenario import Run
from tests.commands import command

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
FIGURES = {"capacity": 2, "in_use": 1, "waiting": 0, "granted": 5, "abandoned": 0}
FIGURES |= {"mean_wait": 6 / 5, "mean_waiting": 6 / 4, "utilisation": 7 / 8}


def output(*words):
    return command(*words).stdout


def test_a_run_shows_its_resources(scenario):
    read = scenario(CLINIC, patient_yaml=PATIENT)
    result = json.loads(output("run", "scenario.yaml", "--json", "--out", "o.csv", "--every", "1s"))
    assert result["resources"] == {"doctor": FIGURES}
    rows = csv.DictReader(Path("o.csv").read_text().splitlines())
    assert [row["doctor.in_use"] + row["doctor.waiting"] for row in rows] == ["23", "23", "21", "10", "10"]
    assert "5 granted, mean wait 1.2s" in " ".join(output("run", "scenario.yaml").split())
    assert "mean_wait" in Run(read).world._repr_html_()
    row = run_one(packing.pack(read), ("doctors=5",), 0)
    figures = {"mean_wait": 0, "mean_waiting": 0, "utilisation": 1.5 / 4, "abandoned": 0}
    assert row["measures"] == {f"doctor.{name}": value for name, value in figures.items()}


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


@pytest.mark.parametrize("timing", ["exact", "tick"])
def test_an_event_sets_a_capacity_also_in_a_resume_and_a_replay(scenario, timing):
    shifts = "events: [{at: 1s, to: doctor, set: {capacity: 0}}, {at: 3s, to: doctor, set: {capacity: $doctors}}]"
    whole = Run(scenario(CLINIC.replace("exact", timing) + shifts, patient_yaml=PATIENT)).play()
    assert (whole["resources"]["doctor"]["granted"], whole["resources"]["doctor"]["mean_wait"]) == (4, 6 / 4)
    output(
        "run", "scenario.yaml", "--until", "2s", "--record", "run.db", "--out", "o.csv", "--fields", "doctor.capacity"
    )
    assert {row["doctor.capacity"] for row in csv.DictReader(Path("o.csv").read_text().splitlines())} == {"2", "0"}
    assert json.loads(output("run", "scenario.yaml", "--resume", "run.db", "--json")) == whole
    assert json.loads(output("replay", "run.db", "--json")) == whole


@pytest.mark.parametrize(
    ("event", "message"),
    [
        ("to: doctor, set: {capacity: -1}", "whole number"),
        ("to: doctor, set: {capcity: 1}", "is a resource"),
        ("to: docter, set: {capacity: 1}", "did you mean 'doctor'"),
    ],
)
def test_a_bad_event_for_a_resource_is_a_fault(scenario, event, message):
    with pytest.raises(ChartError, match=message):
        scenario(CLINIC + f"events: [{{at: 1s, {event}}}]", patient_yaml=PATIENT)


ARRIVALS = {
    "patient_yaml": "data: {patience: 1}\n" + PATIENT,
    "door_yaml": "data: {patience: 1}\nstates: {open: {every: {1s: {do: arrive(me)}}}}",
    "rules_py": "from fsm_actors import load\npatient = load('patient.yaml')\ndef arrive(me): me.spawn(patient)",
}
WARD = CLINIC.replace("{chart: patient.yaml, count: 5}", "{chart: door.yaml}\npython: rules.py")


def test_an_address_that_never_finds_an_actor_is_told_of(scenario):
    events = [f"{{at: {at}, to: '{to}', set: {{patience: 2}}}}" for at in (0, 2) for to in ("*/patient-*", "nobody")]
    with pytest.warns(FsmWarning, match="scenario.yaml:9: no event to 'nobody' found an actor") as caught:
        Run(scenario(WARD + f"events: [{', '.join(events)}]", **ARRIVALS)).play()
    assert len(caught) == 1


def test_a_change_that_misses_arrivals_points_to_params(scenario):
    read = scenario(WARD, **ARRIVALS)
    with pytest.warns(FsmWarning, match="does not reach 'door-0/patient-0'.*`params`") as caught:
        Run(read.vary(sets=["*.patience=60"])).play()
    assert len(caught) == 1
    read = scenario(WARD.replace("door.yaml", "patient.yaml, from: start.csv"), start_csv="name,patience\nBob,2")
    with pytest.raises(UsageError, match=r"matches 'patient-\*' \(--set reaches only.*`params`"):
        read.vary(sets=["patient-*.patience=60"])


def test_the_summary_counts_arrivals_that_have_finished(scenario):
    scenario(WARD, **ARRIVALS)
    assert "does not list gone 2 " in " ".join(output("run", "scenario.yaml").split())
    scenario(CLINIC)
    assert "does not list" not in output("run", "scenario.yaml")


@pytest.mark.parametrize(("text", "when"), [(CLINIC, "at 0 s"), (WARD, "at 1 s")])
def test_an_error_is_printed_once_and_with_its_time(scenario, text, when):
    scenario(text.replace("{doctor:", "{docter:"), **ARRIVALS)
    said = CliRunner().invoke(app, ["run", "scenario.yaml"]).stderr
    assert said.count("which is no resource") == 1 and when in said
