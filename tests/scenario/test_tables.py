import pytest

from fsm_actors import ChartError, limits

HEAD = "actors: [{chart: unit.yaml, name: a}]\nevents: events.%s\n"
CLEAN = "at,to,send,damage,note\n0.5,a,hit,2.5,Zoë\n90,*,hit,1200,\n"
MEANT = [(0.5, "a", "send", "hit", {"damage": 2.5, "note": "Zoë"}), (90, "*", "send", "hit", {"damage": 1200})]


@pytest.fixture
def table(scenario):
    def read(content, ending="csv"):
        return [event[:5] for event in scenario(HEAD % ending, **{f"events_{ending}": content}).events]

    return read


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16-le"),
        CLEAN.encode("utf-16-be"),
        "Orders\0\n" + CLEAN,
        CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", " , "),
        CLEAN.replace(",", "|"),
        CLEAN.replace("\n", ",,\n,,,,\n\n"),
        "sep=;\n" + CLEAN.replace(",", ";").replace(".", ","),
        "Orders, at dawn\n\n# a comment\n" + CLEAN + "# the end, at last\n",
        CLEAN.replace("0.5", '"0,5 s"').replace("90", "00:01:30").replace("2.5", '"2,5"').replace("1200", "1 200"),
        CLEAN.replace("at,to,send,damage,note", "AT,To,Send,DAMAGE,Note"),
        "note,damage,send,to,at\n,1200,hit,*,1.5 min\nZoë,2.5,hit,a,500ms",
        ",at,to,send,damage,note\n0,0.5,a,hit,2.5,Zoë\n1,90,*,hit,1200\n",
        CLEAN.replace("90,", "at,to,send,damage,note\n90,"),
    ],
)
def test_a_csv_as_people_save_it(table, content):
    assert table(content) == MEANT


@pytest.mark.parametrize(
    ("cell", "value"),
    [
        *[("007", "007"), ("-3", -3), ("\u22123", -3), ("1e3", 1000.0), ("TRUE", True), ("no", "no"), ("nan", "nan")],
        *[("1.234", 1.234), ('"1,234.5"', 1234.5), ('"1.234,5"', 1234.5), ('"1,234,567"', 1234567), ('"0,125"', 0.125)],
        *[("192.168.100.200", "192.168.100.200"), ("10.0.0.1", "10.0.0.1"), ("1.200.000.000", 1_200_000_000)],
        *[('"[1, 2]"', [1, 2]), ("[draft]", "[draft]"), ('"1,2,3"', "1,2,3"), ('"two\nlines"', "two\nlines")],
    ],
)
def test_cells(table, cell, value):
    got = table(f"at,to,send,x\n1,a,go,{cell}")[0][4]["x"]
    assert (got, type(got)) == (value, type(value))


def test_all_actions_in_one_csv(table):
    rows = "at,to,send,publish,hold,release,set\n1,,,alarm\n2,a,,,walk\n3,a,,,,walk\n4,a,,,,,hp=5\n5,a,ship,,,v2\n"
    assert [event[2:] for event in table(rows)] == [
        *[("publish", "alarm", {}), ("hold", "walk", {}), ("release", "walk", {})],
        *[("set", "", {"hp": 5}), ("send", "ship", {"release": "v2"})],
    ]


def test_events_at_one_time_keep_their_order(table):
    assert [event[3] for event in table("at,to,send\n2,a,z\n1,a,y\n2,a,b\n1,a,x")] == ["y", "x", "z", "b"]


def test_json_lines_and_lists(table):
    lines = [
        '{"at": "90s", "to": "*", "send": "hit", "data": {"damage": 1200}}',
        '{"at": 0.5, "to": "a", "send": "hit", "data": {"damage": 2.5, "note": "Zoë"}}',
    ]
    assert table("\r\n\r\n".join(lines).encode("utf-16"), "JSONL") == MEANT == table(f"[{','.join(lines)}]", "json")


@pytest.mark.parametrize(
    ("ending", "content", "line", "cause"),
    [
        ("csv", "", 1, "is empty"),
        ("csv", "A title\ntime,to,send\n1,a,x", 2, "no header with the column 'at'"),
        ("csv", "at,to,sent\n1,a,x", 1, "rename 'sent'"),
        ("csv", "at,to,send,x,X\n1,a,x,1,2".upper(), 1, "given twice"),
        ("csv", 'at,to,send,x\n\n1,a,go,"1,200"', 3, "write 1200 or 1.2000"),
        ("csv", "at;to;send;x\n0,5;a;go;1.200", 2, "write 1200 or 1.2000"),
        ("csv", 'at,to,send\n"1,500ms",a,go', 2, "could be 1500"),
        ("csv", "at,to,send\n1:30,a,go", 2, "hours and minutes or"),
        ("csv", "at,to,send,x\n1,a,go,2,5", 2, "put quotes around"),
        ("csv", 'at,to,send,x\n1,a,go,"oops\n2,a,go,1\n3,a,go,1', 2, "close it"),
        ("csv", "at,to,send\n#VALUE!,a,go", 2, "not a duration"),
        ("csv", "at,to,send,x\n1,a,go,#DIV/0!", 2, "spreadsheet's error"),
        ("csv", "at,to,send\n1,a,x\n-1,a,x", 3, "between 0 and"),
        ("csv", "at,to,send\n1,a,é".encode("cp1252"), 2, "save the file as UTF-8"),
        ("csv", "at,to,send\n1,b,x\n2,b,x", 2, "no actor is called 'b'"),
        ("jsonl", '\n{"at": 1, "to": "a", "send": "x",}', 2, "not valid JSON"),
        ("jsonl", '{"at": 1, "at": 2, "to": "a", "send": "x"}', 1, "given twice"),
        ("jsonl", '{"at": 1, "to": "a", "send": "x", "damage": 1}', 1, "go under `data`"),
        ("jsonl", "[\n{},\n{}\n]", 1, "name a JSON list .json"),
        ("jsonl", '{"data": ' + "[" * 100 + "]" * 100 + "}", 1, "nested more than"),
        ("jsonl", '{"data": ' + "[" * 100_000, 1, "nested more than"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_what_cannot_be_read_for_sure_is_a_fault(table, ending, content, line, cause):
    with pytest.raises(ChartError) as caught:
        table(content, ending)
    assert (caught.value.file, caught.value.line, len(caught.value.faults)) == (f"events.{ending}", line, 1)
    assert cause in caught.value.cause


def test_limits(table, monkeypatch):
    monkeypatch.setattr(limits, "EVENTS", 2)
    assert len(table(CLEAN)) == 2
    with pytest.raises(ChartError, match="at most 2 events"):
        table(CLEAN + "1,a,x\n")
    monkeypatch.setattr(limits, "TABLE_BYTES", 10)
    with pytest.raises(ChartError, match="table is larger than"):
        table(CLEAN)
