"""`fsm-actors check`: the faults and lint of charts and scenarios. It runs no code unless asked to."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Final

import typer

from fsm_actors.api.chart import Chart
from fsm_actors.chart.handles import model_of
from fsm_actors.chart.loading import load_bindings
from fsm_actors.cli.common import BAD_INPUT, FAILED, BindingsOption, is_python, open_chart, print_json, say
from fsm_actors.describe.text import plural
from fsm_actors.errors import ChartError, Fault, UsageError, Where, suggest

if TYPE_CHECKING:
    from fsm_actors.views.lint.findings import Finding

_STYLES: Final = {"error": "bold red", "warning": "bold yellow", "note": "cyan"}
_IGNORE: Final = re.compile(r"(?:#|<!--)\s*check:\s*ignore\b([\w\s,\[\]-]*)")


def check(
    paths: Annotated[
        list[str],
        typer.Argument(metavar="PATH...", help="Charts, scenarios, folders, module:attribute or file.py:attribute."),
    ],
    bindings: BindingsOption = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the findings as JSON.")] = False,
    strict: Annotated[bool, typer.Option("--strict", help="Fail on notes too, apart from advice on timers.")] = False,
    ignore: Annotated[list[str] | None, typer.Option(metavar="CODE", help="Leave out findings of this kind.")] = None,
) -> None:
    """Find mistakes in charts and scenarios.

    Exits with 1 if there is an error or a warning, and with 2 if a path cannot be read.
    """
    from fsm_actors.views.lint.findings import CODES, Finding

    ignored = {code.strip() for codes in ignore or () for code in codes.split(",")}
    if unknown := sorted(ignored.difference(CODES)):
        raise UsageError(f"there is no finding {unknown[0]!r} to ignore{suggest(unknown[0], CODES)}")
    if bindings:
        bindings.stat()
    targets = list(dict.fromkeys(target for path in paths for target in _targets(path)))
    found: dict[Finding, None] = {}
    unreadable = False
    for target in targets:
        try:
            findings = [finding for finding in _lint(target, bindings) if finding.code not in ignored]
        except (ChartError, UsageError) as error:
            faults = error.faults if isinstance(error, ChartError) else [Fault(None, str(error))]
            findings = [Finding(fault.where, _code_of(fault), fault.cause, "error") for fault in faults]
            unreadable |= not any(fault.where and fault.where.line for fault in faults)
        else:
            findings = _not_silenced(findings)
        earlier = {finding[:2] for finding in found}  # an included chart's states go by other paths in each
        findings = [finding._replace(where=_shown(finding.where, target)) for finding in findings]
        found.update(dict.fromkeys(finding for finding in findings if finding[:2] not in earlier))
    failed = any(finding.fails(strict=strict) for finding in found)
    if as_json:
        print_json({"ok": not failed, "checked": targets, "findings": list(map(_plain, found))})
    else:
        _report(found, targets)
    if failed:
        raise typer.Exit(BAD_INPUT if unreadable else FAILED)


def _targets(path: str) -> Iterator[str]:
    """The path itself, or the charts and scenarios in and below a folder."""
    if not os.path.isdir(path):
        yield path
        return
    from fsm_actors.views.discovery import charts_and_scenarios

    if not (files := charts_and_scenarios(Path(path))):
        raise UsageError(f"there is no chart or scenario in {path}; for a chart in Python write file.py:attribute")
    yield from map(str, files)


def _lint(target: str, bindings: Path | None) -> list[Finding]:
    from fsm_actors.views.discovery import is_included, is_scenario
    from fsm_actors.views.lint import lint
    from fsm_actors.views.lint.findings import Finding
    from fsm_actors.views.static_loading import load_statically

    if target.lower().endswith(".py"):
        models = [model_of(value) for value in load_bindings(target).values() if isinstance(value, Chart)]
        if not models:
            raise UsageError("there is no Chart among this file's public names; check its chart files instead")
        parts = {part.spec for model in models for part in model.parts[1:]}
        return [finding for model in models for finding in lint(model, included=model.spec in parts)]
    if is_python(target):
        return lint(model_of(open_chart(target)))
    if is_scenario(Path(target)):
        from fsm_actors.scenario import load_scenario
        from fsm_actors.views.binding_stubs import stubs_for
        from fsm_actors.views.lint.scenarios import lint_scenario

        names = (lambda _: load_bindings(bindings)) if bindings else stubs_for
        return lint_scenario(load_scenario(target, run_python=names))
    chart, _, refusal = load_statically(target, load_bindings(bindings) if bindings else None)
    findings = lint(model_of(chart), included=is_included(Path(target)))
    for fault in refusal.faults if refusal else ():
        if refusal and fault in refusal.unbound:  # the program that loads the chart may well provide it
            findings.append(Finding(fault.where, "unbound", fault.cause, "error" if bindings else "note"))
        else:
            findings.append(Finding(fault.where, "cannot-run", fault.cause))
    return sorted(findings, key=lambda finding: finding.where or Where(""))


def _code_of(fault: Fault) -> str:
    if re.search(r"the name '\w+' is unknown|there is no data field", fault.cause):
        return "unknown-field"
    return "unknown-state" if "there is no state" in fault.cause else "invalid"


def _not_silenced(findings: list[Finding]) -> list[Finding]:
    """Drops those whose line has the comment `# check: ignore`, with no code or with theirs."""
    from fsm_actors.views.discovery import text_of

    lines_of = cache(lambda file: re.split(r"\r\n|\r|\n", text_of(Path(file))))

    def silenced(finding: Finding) -> bool:
        file, line = finding.where or ("", 0)
        comment = line and _IGNORE.search("".join(lines_of(file)[line - 1 : line]))
        codes = re.findall(r"\w+(?:-\w+)*", comment[1]) if comment else []
        return bool(comment) and (not codes or finding.code in codes)

    return [finding for finding in findings if not silenced(finding)]


def _shown(where: Where | None, target: str) -> Where:
    """One spelling for each file, so that a chart that is reached twice is reported once."""
    if where is None:
        return Where(target)
    file = Path(os.path.normpath(where.file))
    inside = file.is_relative_to(Path.cwd()) and not os.path.isabs(target)
    return where._replace(file=str(file.relative_to(Path.cwd()) if inside else file))


def _plain(finding: Finding) -> dict[str, object]:
    file, line = finding.where or (None, 0)
    return {
        "file": file,
        "line": line or None,
        "severity": finding.severity,
        "code": finding.code,
        "message": finding.message,
    }


def _report(findings: Iterable[Finding], targets: list[str]) -> None:
    counts: Counter[str] = Counter()
    for where, code, message, severity in findings:
        counts[severity] += 1
        say((f"{where}: ", "bold"), (f"{severity}: ", _STYLES[severity]), message, (f" [{code}]", "dim"))
    tally = [plural(counts[kind], kind) for kind in _STYLES if counts[kind]]
    subject = targets[0] if len(targets) == 1 else f"{len(targets)} files"
    say((f"Checked {subject}: {', '.join(tally) or 'no problems'}.", "bold" if tally else "green"))
