"""JSON. The standard library judges the syntax but gives no lines, so the tokens are then walked for those."""

from __future__ import annotations

import json
import re
from typing import Final

from fsm_actors.chart.formats import nesting
from fsm_actors.chart.formats.items import Composer, Item, integer, too_deep
from fsm_actors.errors import ChartError, Fault, Where

_TOKEN: Final = re.compile(r'"(?:[^"\\]++|\\.)*+"|[\n{}\[\]]|[^\s,:{}\[\]]++')


def parse_json(text: str, file: str, faults: list[Fault]) -> Item:
    nesting.check_json(text, file)
    composer = Composer(file, faults)
    if not text.strip():
        return composer.root
    try:
        json.loads(text, parse_int=len, object_pairs_hook=len)
    except json.JSONDecodeError as error:
        advice = "use double quotes, a comma between entries and none after the last, and no comments"
        raise ChartError(f"this is not valid JSON: {error.msg}; {advice}", Where(file, error.lineno)) from None
    except RecursionError:
        raise too_deep(Where(file, 1)) from None
    where = Where(file, 1)
    for found in _TOKEN.finditer(text):
        token = found[0]
        if token == "\n":
            where = Where(file, where.line + 1)
        elif token in ("{", "["):
            composer.open({} if token == "{" else [], where)
        elif token in ("}", "]"):
            composer.close()
        else:
            value = integer(token, where) if token.lstrip("-").isdigit() else json.loads(token)
            composer.add(Item(value, where, token))
    return composer.root
