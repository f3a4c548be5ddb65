"""Populations from a table, as actors and as a swarm."""

import io
import json
from pathlib import Path

import pandas as pd
import pytest
from typer.testing import CliRunner

from fsm_actors import Chart, ChartError, DataError, FsmWarning, UnknownName, World, load
from fsm_actors.cli import app
from fsm_actors.scenario import Run
from fsm_actors.swarm import Swarm

PERSON = """
chart: person
data: {age: 30, risk_factor: 0.5, careful: false, job: none}
fields: {job: [none, nurse]}
states: {well: , ill: {after: {2s: gone}}, gone: {final: true}}
"""
PEOPLE = "name,age,risk_factor,careful,job,state\nann,71,0.25,true,nurse,ill\nbob,,1.5,false,,\n"
WANTED = {
    "state": ["ill", "well"],
    "age": [71, 30],
    "risk_factor": [0.25, 1.5],
    "careful": [True, False],
    "job": ["nurse", "none"],
}


def people(scenario, table, more="", chart=PERSON):
    text = f"until: 3s\nactors: [{{chart: person.yaml, from: people.csv, {more}}}]"
    return scenario(text, person_yaml=chart, people_csv=table)


def columns(read):
    return Run(read).world.to_frame()[list(WANTED)].to_dict("list")


@pytest.mark.parametrize("kind", ["", "swarm: true"])
@pytest.mark.parametrize(
    "table",
    [
        PEOPLE,
        "\ufeff" + PEOPLE.replace("\n", "\r\n\r\n"),
        PEOPLE.replace("71", "71.000"),
        PEOPLE.replace(",", "\t").encode("utf-16"),
        "Our people;;\n\nName;AGE;Risk Factor;Careful;Job;State\nann;71,0;0,25;YES;Nurse;Ill\n;;;\nbob;;1,5;0\n",
    ],
)
def test_a_table_as_people_save_it(scenario, table, kind):
    assert columns(people(scenario, table, kind)) == WANTED


@pytest.mark.parametrize("kind", ["", "swarm: true"])
def test_set_goes_before_the_table_and_that_before_the_entry(scenario, kind):
    read = people(scenario, PEOPLE.replace("ill", "well"), f"data: {{age: 5}}, state: ill, {kind}")
    found = columns(read.vary(sets=["*.risk_factor=9"]))
    assert (found["age"], found["state"], found["risk_factor"]) == ([71, 5], ["well", "ill"], [9, 9])


@pytest.mark.parametrize("kind", ["", "swarm: true"])
@pytest.mark.parametrize("heading", ["ID", "name", ""])
def test_a_row_that_is_numbered_with_a_hash_is_no_comment(scenario, heading, kind):
    table = f"{heading},age\n#1,5\n# a note\n# a note from a spreadsheet,\n#2,6\n3,7\n,19\n"
    assert columns(people(scenario, table, kind))["age"] == [5, 6, 7, 19]


@pytest.mark.filterwarnings("error")
def test_a_point_between_semicolons_is_not_silently_taken_for_a_decimal_one(scenario):
    table = "name;risk_factor\nann;1.200\nbob;%s\n"
    assert columns(people(scenario, table % "0.125"))["risk_factor"] == [1.2, 0.125]
    with pytest.warns(FsmWarning, match=r"'1\.200' and its like are read as fractions"):
        assert columns(people(scenario, table % "900"))["risk_factor"] == [1.2, 900]
    with pytest.raises(ChartError, match=r"'1\.200' could be 1200"):
        people(scenario, table % "1.012.600")


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("age;risk_factor\n1,012,600;1,200\n", "'1,200' could be 1200"),
        ("age\trisk_factor\n1.012.600\t1.200\n", "could be 1200"),
        ("age\n1.000\n950\n", "could be 1000 or 1;"),
        ("id,age\n1,5\nTotal,5\nSource: census,\n", "csv:3: this row looks like a total"),
    ],
)
def test_what_the_rest_of_a_table_shows_to_be_misread_is_refused(scenario, table, message):
    with pytest.raises(ChartError, match=message):
        people(scenario, table)


def test_rows_of_a_swarm_cannot_name_each_other(scenario):
    chart = "fields: {friend: ref}\nstates: {a: }"
    assert len(Run(people(scenario, "name,friend\nann,mayor", "swarm: true", chart)).world.to_frame()) == 1
    with pytest.raises(ChartError, match="csv:3: the column 'friend' refers to this row as 'bob'"):
        people(scenario, "name,friend\nann,bob\nbob,", "swarm: true", chart)


@pytest.mark.parametrize("kind", ["", "swarm: true", "swarm: true, keep_finished: false"])
def test_outcomes_are_the_same_for_actors_and_a_swarm(scenario, kind):
    read = people(scenario, PEOPLE, kind)
    world = Run(read).world
    mark = world.checkpoint()
    world.step(seconds=3)
    assert world.outcomes() == World.restore(world.snapshot(), read.charts, headless=True).outcomes() == {"gone": 1}
    world.rewind(mark)
    assert world.outcomes() == {}


@pytest.mark.filterwarnings("error")
def test_select_warns_if_it_leaves_out_members_of_a_swarm(scenario):
    world = Run(people(scenario, PEOPLE, "swarm: true")).world
    with pytest.raises(UnknownName, match="select leaves out the members of the swarm"):
        world.select(state="ill")
    nurse = world.spawn(Chart.from_dict({"chart": "nurse", "states": {"working": {}, "ill": {}}}), state="ill")
    assert (world.select("nurse", "ill"), world.select(state="working"), len(world.select())) == ([nurse], [], 2)
    for filters, found in [({"state": "ill"}, [nurse]), ({"chart": "person"}, [])]:
        with pytest.warns(FsmWarning, match="select leaves out the members of the swarm"):
            assert world.select(**filters) == found


def test_names_and_text_stay_as_they_are_typed(scenario):
    chart = "data: {state: x, code: x}\nstates: {a: , b: }"
    world = Run(people(scenario, "name,state,@state,code\n007,Ohio,b,12\n,$x,,true", "name: p", chart)).world
    assert world.to_frame().values.tolist() == [["007", "b", "Ohio", "12"], ["p-1", "a", "$x", "true"]]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("bob,,", "bob,old,", r"people\.csv:4: in the column 'age': .*takes int"),
        ("bob,,", "bob,2.5,", r"people\.csv:4: in the column 'age'"),
        ("nurse", "nures", r"people\.csv:3: in the column 'job': .*did you mean 'nurse'"),
        ("ill", "il", r"people\.csv:3: in the column 'state': .*'ill'"),
        ("bob", "ann", r"people\.csv:4: in the column 'name': 'ann' is on line 3 too"),
        ("0.25", "#N/A", r"people\.csv:3: in the column 'risk_factor': #N/A is a spreadsheet's error"),
        (",age", ",agee", r"people\.csv:2: the column 'agee' is no data field; did you mean 'age'"),
        ("bob,,1.5,false,,", "bob,9,1.5,false,,\n,80,1.75", r"people\.csv:5: this row looks like a total"),
        ("bob", "Total (2 people)", r"people\.csv:4: this row looks like a total"),
        ("bob", "Total", r"people\.csv:4: this row looks like a total"),
        (",job", ",Age", r"people\.csv:2: the column 'Age' is given twice"),
    ],
)
def test_a_bad_cell_is_named_by_its_line_and_column(scenario, old, new, message):
    with pytest.raises(ChartError, match=message):
        people(scenario, "A title\n" + PEOPLE.replace(old, new))


def test_a_bad_entry_is_a_fault(scenario):
    with pytest.raises(ChartError, match=r"scenario\.yaml:2: .*no `count`"):
        people(scenario, PEOPLE, "count: 2")
    with pytest.raises(ChartError, match=r"scenario\.yaml:2: .*cannot start in state='sick'"):
        people(scenario, PEOPLE, "state: sick")


@pytest.mark.parametrize("kind", ["", "swarm: true"])
def test_a_recording_holds_the_table(scenario, kind):
    people(scenario, PEOPLE, kind)
    ran = CliRunner().invoke(app, ["run", "scenario.yaml", "--record", "run.db", "--json"])
    Path("people.csv").unlink()
    assert json.loads(CliRunner().invoke(app, ["replay", "run.db", "--json"]).stdout) == json.loads(ran.stdout)


def test_a_frame_gives_the_swarm_that_its_file_does(scenario):
    people(scenario, PEOPLE)
    chart, frame = load("person.yaml"), pd.read_csv(io.StringIO(PEOPLE))
    swarm = Swarm(chart, 2, data=frame)
    assert swarm.to_frame().to_dict("list") == {"id": [0, 1], **WANTED}
    assert Swarm(chart, 2, data=swarm.to_frame()).digest() == swarm.digest()
    with pytest.raises(DataError, match="in row 'bob' of the frame, in the column 'age'"):
        Swarm(chart, 2, data=frame.assign(age=[1, 2.5]).set_index("name"))
    with pytest.raises(DataError, match="2 rows for 3 entities"):
        Swarm(chart, 3, data=frame)


def test_the_states_of_regions_go_out_and_come_back(scenario):
    chart = "parallel: true\nstates: {x: {states: {a: , b: }}, y: {states: {c: , d: }}}"
    frame = Run(people(scenario, 'state\nb\n"d, b"\nx/a', "swarm: true", chart)).world.to_frame()
    assert list(frame.state) == ["x/b, y/c", "x/b, y/d", "x/a, y/c"]
    assert list(Swarm(load("person.yaml"), 3, data=frame).to_frame().state) == list(frame.state)
    assert list(Run(people(scenario, frame[["state"]].to_csv(), "", chart)).world.to_frame().state) == list(frame.state)
