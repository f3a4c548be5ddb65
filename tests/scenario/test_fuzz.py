"""Whatever a scenario, a table or a `--set` holds, only this package's own errors come out."""

import copy
import json
import random

from fsm_actors import ChartError, UsageError
from fsm_actors.scenario import Run
from fsm_actors.scenario.reading import load_scenario_sources
from tests.effort import scaled

ROUNDS = scaled(150)
CHART = json.dumps({"data": {"hp": 1, "tag": "x"}, "states": {"a": {"on": {"go": "b"}}, "b": {"after": {"1s": "a"}}}})
SOUND = {
    "rate": 10,
    "seed": 1,
    "until": "3s",
    "params": {"n": 2, "tag": "y"},
    "limits": {"rounds": 5, "mail": 50, "stall_after": 1},
    "actors": [
        {"chart": "c.json", "name": "a", "data": {"hp": "$n"}, "mailbox": 3, "update": {"every": 2}},
        {"chart": "c.json", "name": "b{i}", "count": "$n", "on_error": {"restart": {"limit": 1, "period": 2}}},
    ],
    "events": [
        {"at": 1, "to": "b*", "send": "go", "data": {"x": [1]}},
        {"at": "2s", "to": "a", "set": {"tag": "$tag"}},
        {"at": 0, "publish": "go"},
        "t.csv",
        "t.jsonl",
    ],
}
TABLES = {
    "t.csv": 'at,to,send,set,x\n1,a,go,,"1,5"\n2s,b*,,hp=3,\n',
    "t.jsonl": '{"at": 1, "to": "a", "send": "go", "data": {"x": [1]}}\n{"at": 2, "to": "a", "hold": "go"}\n',
}
WORDS = [
    "",
    " ",
    "*",
    "[",
    "[!]",
    "[z-a]",
    "$",
    "$n",
    "$tag",
    "{i}",
    "a",
    "c.json",
    "t.csv",
    "x.py",
    "..",
    "\0",
    "\ud800",
]
VALUES = [*WORDS, None, True, False, 0, -1, 3, 0.5, 1e308, 10**40, [], {}, [None], [[]], {"": None}, {"hp": []}]
KEYS = ["at", "to", "send", "set", "data", "hold", "chart", "count", "name", "python", "update", "restart", "every"]
PIECES = [*',;\t|"\n\r\0#=.-e[]{}:$*\\', "9" * 400, "9" * 5000, "at", "to", "null", "1e999", "\ufeff", "٣", "²", "NaN"]


def holders(value):
    if isinstance(value, dict | list):
        yield value
        for item in value.values() if isinstance(value, dict) else value:
            yield from holders(item)


def mangled(text, dice):
    for _ in range(dice.randint(1, 3)):
        place = dice.randrange(len(text) + 1)
        text = text[:place] + dice.choice(PIECES) + text[place + dice.choice([0, 0, 1, 3]) :]
    return text


def runs(document=SOUND, tables=TABLES, sets=()):
    texts = {"s.json": json.dumps(document), "c.json": CHART, **tables}
    try:
        scenario = load_scenario_sources({name: text.encode() for name, text in texts.items()}).vary(sets=sets)
    except (ChartError, UsageError):
        return False
    if sum(entry.count for entry in scenario.entries) < 40:
        json.dumps(Run(scenario).play())
    return True


def test_structure():
    dice, outcomes = random.Random(1), []
    for _ in range(ROUNDS):
        document = copy.deepcopy(SOUND)
        for _ in range(dice.randint(1, 2)):
            holder = dice.choice([holder for holder in holders(document) if holder])
            key = dice.choice(list(holder) if isinstance(holder, dict) else range(len(holder)))
            if (roll := dice.random()) < 0.2:
                del holder[key]
            else:
                key = dice.choice(KEYS) if roll < 0.35 and isinstance(holder, dict) else key
                holder[key] = copy.deepcopy(dice.choice(VALUES))
        outcomes.append(runs(document))
    assert runs() and 0.05 < sum(outcomes) / ROUNDS < 0.95


def test_tables_and_sets():
    dice, outcomes = random.Random(2), []
    for _ in range(ROUNDS // 2):
        name = dice.choice(list(TABLES))
        outcomes.append(runs(tables={**TABLES, name: mangled(TABLES[name], dice)}))
        outcomes.append(runs(sets=[mangled(dice.choice(["n=3", "tag='z'", "b*.hp=4", "a.tag=x"]), dice)]))
    assert 0.05 < sum(outcomes) / ROUNDS < 0.95
