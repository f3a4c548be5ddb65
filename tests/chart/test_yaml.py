"""YAML: merges, and that the fast parser changes no value, line or message."""

import random

import pytest

from fsm_actors import ChartError
from fsm_actors.chart.formats import from_yaml
from fsm_actors.chart.formats.documents import Reader


def plain(text):
    reader = Reader()
    value = reader.plain(reader.parse(text.encode(), "a.yaml"))
    reader.finish()
    return value


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("{<<: {a: 1}, b: <<}", {"a": 1, "b": "<<"}),
        ("{'<<': {a: 1}}", {"<<": {"a": 1}}),
        ('"<<": b', {"<<": "b"}),
        ("!!str <<: b", {"<<": "b"}),
        ("{<<: {a: 1}, '<<': 2}", {"a": 1, "<<": 2}),
        ("{<<: {'<<': 2}}", {"<<": 2}),
    ],
)
def test_only_a_plain_key_merges(text, value):
    assert plain(text) == value


def test_a_missing_value_is_on_the_line_of_its_key():
    assert Reader().parse(b"a:\n\n# note\nb: !!str 1", "a.yaml").value["a"].where.line == 1


SAMPLE = """\
chart: door  # a comment
data: {n: 0, s: "a\\n\\u00e9", t: 'it''s', at: 00:01:30, u: [1, [2, {k: }], x y]}
states:
  a: &a
    on:
      go: {to: b, do: n += 1}
      "*":
      - when: n > 1 and
          n < 5
        do: |
          n = m[1:]

          s = 'é😀'
      - b
    enter: >-
      folded
      text
  b:
    <<: *a
    ? meta
    : 1
  c:
"""
PIECES = [
    *"[]{},:?-#&*!|>'\"%@`\\ \n\n\t<=~.\x85\u2028\xa0\ufeff\x7f",
    ": ",
    "- ",
    "? ",
    "\n  ",
    "\n---\n",
    "\n...\n",
    " #",
    "a",
    "1",
]


def outcome(text):
    def told(item):
        value = item.value
        if isinstance(value, dict):
            value = [(told(entry.key), told(entry)) for entry in value.values()]
        elif isinstance(value, list):
            value = list(map(told, value))
        return repr(value) if isinstance(value, float) else value, item.text, item.where.line

    faults = []
    try:
        return told(from_yaml.parse_yaml(text, "a.yaml", faults)), faults
    except ChartError as error:
        return str(error)


def mutant(chance):
    if chance.random() < 0.4:
        return "".join(chance.choices([*PIECES, *"abc" * 3, ": ", "\n", " "], k=chance.randint(1, 12)))
    text = SAMPLE
    for _ in range(chance.randint(1, 2)):
        at = chance.randrange(len(text))
        text = text[:at] + chance.choice(["", *PIECES]) + text[at + chance.randint(0, 2) :]
    return text


@pytest.mark.slow
def test_the_two_parsers_agree(monkeypatch):
    chance = random.Random(1)
    texts = [SAMPLE, *(mutant(chance) for _ in range(400))]
    slow, events = [], from_yaml._events
    monkeypatch.setattr(from_yaml, "_events", lambda text, file: slow.append(text) or events(text, file))
    quick = list(map(outcome, texts))
    assert SAMPLE not in slow and len(set(texts) - set(slow)) > 50
    monkeypatch.setattr(from_yaml.yaml, "__with_libyaml__", False)
    for text, result in zip(texts, quick, strict=True):
        assert result == outcome(text), text
