"""Worlds, swarms and tables as HTML, for a notebook. It needs no extra, and all of the user's text is escaped."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from html import escape
from typing import Any, Final

from fsm_actors.describe.text import number, plural, shorten, visible
from fsm_actors.engine.clock import SECOND
from fsm_actors.runtime.monitor import Monitor
from fsm_actors.tables.entities import AVERAGES, USE, counts_of, resource_figures

_ROWS: Final = 30
_COLUMNS: Final = 20
_BAR: Final = 160  # pixels


class _Markup(str):
    """HTML of our own, which goes into a cell as it is."""


def text(value: Any) -> str:
    if isinstance(value, _Markup):
        return value
    if isinstance(value, float):
        value = number(value)
    elif type(value) is int:
        value = f"{value:,}" if abs(value) < 1e30 else "…"
    # Notebooks take what lies between two dollar signs for a formula, unless an element parts them.
    return escape(shorten(visible("" if value is None else value), 80)).replace("$", "<span>$</span>")


def table(columns: Sequence[str], rows: Sequence[Iterable[Any]], most: int = _ROWS) -> str:
    """Of a long table it shows both ends, and of a wide one the first columns."""

    def line(tag: str, values: Iterable[Any]) -> str:
        cells = list(values)
        cells[_COLUMNS:] = ["…"] * (len(cells) > _COLUMNS)
        sides = (
            "left" if isinstance(cell, str) and (tag == "td" or not n) else "right" for n, cell in enumerate(cells)
        )
        shown = (f'<{tag} style="text-align:{side}">{text(c)}</{tag}>' for side, c in zip(sides, cells, strict=True))
        return f"<tr>{''.join(shown)}</tr>"

    if len(rows) > most:
        rows = [*rows[: most // 2], [f"… {len(rows) - most // 2 * 2:,} more"], *rows[-(most // 2) :]]
    body = "".join(line("td", row) for row in rows)
    return f"<table><thead>{line('th', columns)}</thead><tbody>{body}</tbody></table>" if rows else ""


def page(title: str, *tables: str) -> str:
    return f"<div><p><b>{escape(visible(title)).replace('$', '<span>$</span>')}</b></p>{''.join(tables)}</div>"


def counts_table(counts: Mapping[str, int]) -> str:
    top = max(counts.values(), default=0)
    bar = '<div style="width:{:.0f}px;height:0.8em;background:#4c8fc4"></div>'
    rows = [(path or "/", n, _Markup(bar.format(max(1, _BAR * n / top)))) for path, n in counts.items() if n]
    return table(("state", "count", ""), rows)


def of_world(monitor: Monitor) -> str:
    swarms = len(monitor.swarms)
    members = plural(len(monitor.actors) - swarms, "actor") + (f" and {plural(swarms, 'swarm')}" if swarms else "")
    title = f"World at {text(monitor.now / SECOND)} s (tick {monitor.tick:,}), "
    rows = [(name, *figures.values()) for name, figures in resource_figures(monitor.world).items()]
    tables = counts_table(counts_of(monitor)), table(("resource", *USE, *AVERAGES), rows)
    return page(title + ("closed" if monitor.closed else f"with {members}"), *tables)
