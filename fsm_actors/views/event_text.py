"""Events as a person types them, such as `hit damage=5`.

The player, the inspector's send form and `fsm-actors durable send` all read them here.
"""

from __future__ import annotations

import ast
import json
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any, Final

from fsm_actors import limits
from fsm_actors.chart.declarations import cause_of
from fsm_actors.chart.events import make_event
from fsm_actors.chart.model import Model, Rule
from fsm_actors.chart.objects import has_fields
from fsm_actors.describe.captions import is_written
from fsm_actors.errors import UsageError

_PIECES: Final = re.compile(r"""(?<!\w)(?:"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')|.""", re.DOTALL)


def split(line: str) -> list[str]:
    """The words of a line, up to a `#`. Quotes and brackets keep spaces inside a word, as does an `=`."""
    if len(line) > limits.EXPRESSION_LENGTH:
        raise UsageError(f"a command has at most {limits.EXPRESSION_LENGTH:,} characters")
    words, depth = [""], 0
    for piece in _PIECES.findall(line):
        if piece == "#" and not words[-1]:
            break
        if piece in "\"'" and not words[-1][-1:].isalnum():
            raise UsageError(f"a quote ({piece}) is not closed")
        depth += (piece in "([{") - (piece in ")]}")
        if piece == "=" and not words[-1] and len(words) > 1:
            words.pop()
        if not piece.isspace() or depth > 0:
            words[-1] += piece
        elif words[-1] and not words[-1].endswith("="):
            words.append("")
    if depth > 0:
        raise UsageError("a bracket is not closed")
    return [word for word in words if word]


def _value(text: str) -> Any:
    """A Python or JSON literal; anything else is text."""
    for read in ast.literal_eval, json.loads:
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return read(text)
    if text.startswith(("[", "{")):
        raise UsageError(f"cannot read {text!r:.60}; write it as in Python or JSON, with quotes around text")
    return text


def name(word: str) -> str:
    """A word without its quotes, if it has any."""
    return str(_value(word)) if word[0] in "\"'" else word


def fields(words: Iterable[str], find: Callable[[str, str], Any] | None = None) -> dict[str, Any]:
    """The values of words such as `damage=5`. `who=@red-7` stands for `find("who", "red-7")`, if that is given."""
    found = {}
    for word in words:
        key, equals, text = word.removesuffix(",").partition("=")
        if not (key and equals and text):
            raise UsageError(f"expected name=value, not {word!r:.60}")
        found[key] = find(key, name(text[1:] or "''")) if find and text[0] == "@" else _value(text)
    return found


def event_names(rules: Iterable[Rule]) -> list[str]:
    """The names that the rules take, gather, or look for in the event set."""
    spelt = (word.removesuffix(".*") for rule in filter(is_written, rules) for word in (rule.pattern, *rule.events))
    return [word for word in dict.fromkeys(spelt) if word not in ("", "*")]


def event_class(model: Model, name: str) -> type | None:
    """The class by which the chart's rules name an event, if they do."""
    classes = (cls for part in model.parts for cls in part.spec.classes)
    return next((cls for cls in classes if cls.__name__ == name and has_fields(cls)), None)


def event(model: Model, name: str, values: dict[str, Any]) -> Any:
    """The event to send. It is an instance if the chart's rules name the event by its class."""
    try:
        return make_event(event_class(model, name) or name, values)[1]
    except Exception as error:  # the class's own checks may raise anything
        raise UsageError(f"the fields do not fit the event {name!r}: {cause_of(error)}") from None
