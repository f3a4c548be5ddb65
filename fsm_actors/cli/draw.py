"""`fsm-actors draw`: a chart as Mermaid, DOT, SVG, PNG or a machine of XState."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Final

import typer

from fsm_actors.chart.handles import model_of
from fsm_actors.chart.loading import load_bindings
from fsm_actors.cli.common import BindingsOption, ChartArgument, is_python, open_chart, say
from fsm_actors.errors import UsageError, suggest
from fsm_actors.files import check_writable, replacing

_ENDINGS: Final = {
    **dict.fromkeys((".mmd", ".mermaid"), "mermaid"),
    **dict.fromkeys((".dot", ".gv"), "dot"),
    ".md": "markdown",
    ".svg": "svg",
    ".png": "png",
    ".json": "xstate",
}


def draw(
    chart: ChartArgument,
    out: Annotated[
        Path | None, typer.Option("--out", "-o", metavar="FILE", help="Its ending tells the format. Default: stdout.")
    ] = None,
    format: Annotated[
        str | None,
        typer.Option("--format", "-f", metavar="NAME", help="mermaid (default), markdown, dot, svg, png or xstate."),
    ] = None,
    bindings: BindingsOption = None,
) -> None:
    """Draw a chart. SVG and PNG need the `draw` extra."""
    from fsm_actors.describe import diagrams
    from fsm_actors.describe.diagrams import to_xstate
    from fsm_actors.views.static_loading import load_statically

    out = None if str(out) == "-" else out
    format = _format(format, out)
    if out and out.exists() and os.path.exists(chart) and out.samefile(chart):
        raise UsageError(f"{out} is the chart itself; give another name to --out")
    if is_python(chart):
        model = model_of(open_chart(chart, bindings))
    else:
        model = model_of(load_statically(chart, load_bindings(bindings) if bindings else None).chart)
    if format == "markdown":
        content = f"```mermaid\n{diagrams.mermaid(model)}```\n".encode()
    elif format == "xstate":
        text, notes = to_xstate.write(model)
        content = text.encode()
        for note in notes:
            say(("note: ", "cyan"), str(note), stderr=True)
    elif format in ("mermaid", "dot"):
        content = (diagrams.mermaid if format == "mermaid" else diagrams.dot)(model).encode()
    else:
        with _without_c_warnings():
            content = diagrams.svg(model).encode() if format == "svg" else diagrams.png(model)
    if out:
        out.parent.mkdir(parents=True, exist_ok=True)
        check_writable(out)
        with replacing(out) as draft:
            draft.write_bytes(content)
    else:
        sys.stdout.buffer.write(content)


def _format(asked: str | None, out: Path | None) -> str:
    if asked is None and out is not None:
        if (ending := out.suffix.lower()) not in _ENDINGS:
            raise UsageError(f"the ending of {out} tells no format; use {', '.join(_ENDINGS)}, or give --format")
        asked = _ENDINGS[ending]
    format = (asked or "mermaid").lower()
    format = _ENDINGS.get(f".{format}", format)
    if format not in _ENDINGS.values():
        raise UsageError(f"there is no format {asked!r}{suggest(format, dict.fromkeys(_ENDINGS.values()))}")
    if format == "png" and out is None and sys.stdout.isatty():
        raise UsageError("a PNG cannot be shown here; give --out FILE.png")
    if format == "markdown" and out and out.is_file() and not _is_only_a_diagram(out.read_bytes()):
        raise UsageError(f"{out} holds other text, which would be lost; give another name to --out")
    return format


def _is_only_a_diagram(page: bytes) -> bool:
    page = page.strip()
    return not page or (page.startswith(b"```mermaid") and page.endswith(b"```") and page.count(b"```") == 2)


@contextmanager
def _without_c_warnings() -> Iterator[None]:
    """Graphviz's bundled Fontconfig complains about the system's newer settings, which is no concern of the user's."""
    saved = os.dup(2)
    with open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), 2)
    try:
        yield
    finally:
        os.dup2(saved, 2)
        os.close(saved)
