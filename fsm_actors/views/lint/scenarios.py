"""Lint for a scenario: each of its charts, and the events that pass between them and from its list.

Its Python file may spawn actors of any chart, so an event counts as unhandled only if all who get it are listed.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache

from fsm_actors.chart.handles import model_of
from fsm_actors.chart.model import Model
from fsm_actors.describe.analysis import analyse
from fsm_actors.errors import ChartError
from fsm_actors.extras import MissingExtra
from fsm_actors.scenario import Scenario
from fsm_actors.tables.patterns import is_pattern, matcher
from fsm_actors.views.lint import lint
from fsm_actors.views.lint.events import Vocabulary, event_fields
from fsm_actors.views.lint.findings import Finding
from fsm_actors.views.lint.resources import unhandled_preemptions, unknown_resources
from fsm_actors.views.lint.space import space_misuses
from fsm_actors.views.lint.timers import missing_start, short_delays


def lint_scenario(scenario: Scenario) -> list[Finding]:
    models = list(map(model_of, scenario.charts))
    parts = {part.spec for model in models for part in model.parts[1:]}
    words = {model: Vocabulary(model) for model in models}
    fields = {field for event in scenario.events if event.action in ("send", "publish") for field in event.data}
    findings = [finding for model in models for finding in lint(model, included=model.spec in parts)]
    findings += (finding for model in models for finding in event_fields(model, fields))
    whole = [model for model in models if model.spec not in parts]
    findings += [finding for finding in unhandled_preemptions(whole) if finding not in findings]
    if scenario.python is None:  # a `setup` may make more
        findings += unknown_resources(whole, scenario.resources)
    if scenario.start is None:
        findings += (finding for model in whole for finding in missing_start(model))
    if scenario.timing is None:
        findings += (finding for model in models for finding in short_delays(model, scenario.rate))
    findings += _exact_swarms(scenario)
    return [*_listed_events(scenario, words), *findings, *_mail(words), *space_misuses(scenario), *_swarms(scenario)]


def _swarms(scenario: Scenario) -> Iterator[Finding]:
    """Finds what a swarm cannot run. A scenario with Python is skipped, since its functions are only stubs here."""
    charts = dict.fromkeys(entry.chart for entry in scenario.entries if entry.swarm and scenario.python is None)
    for chart in filter(None, charts):
        try:
            from fsm_actors.swarm.compile import plan_of

            plan_of(model_of(chart))
        except MissingExtra:
            return
        except ChartError as error:
            yield from (Finding(fault.where, "invalid", fault.cause, "error") for fault in error.faults)


def _exact_swarms(scenario: Scenario) -> Iterator[Finding]:
    """A swarm that has a position joins the space, which exact timing rules out."""
    if scenario.timing != "exact" or scenario.space is None:
        return
    cause = "a swarm with exact timing cannot be in a space; use `timing: tick`, or run these as actors"
    for entry in scenario.entries:
        if entry.chart and set(scenario.space.fields) <= model_of(entry.chart).schema.fields.keys():
            if entry.swarm:
                yield Finding(entry.where, "invalid", cause, "error")
            elif entry.swarm_varies:
                yield Finding(entry.where, "needs-space", f"the run fails if the param turns `swarm` on, since {cause}")


def _listed_events(scenario: Scenario, words: dict[Model, Vocabulary]) -> Iterator[Finding]:
    listed = dict(scenario.listed()) if scenario.events else {}

    @cache
    def receivers(address: str) -> tuple[list[Vocabulary], bool]:
        """The charts at an address, and whether they are all."""
        several = not address or is_pattern(address)
        names = filter(matcher(address or "*"), listed) if several else listed.keys() & [address]
        charts = dict.fromkeys(listed[name].chart for name in names)
        known = [words[model_of(chart)] for chart in charts if chart]
        sure = bool(known) and None not in charts and not (several and scenario.python)
        return known or list(words.values()), sure

    seen = set()
    for event in scenario.events:
        if event.action == "set" or (event.to, event.name) in seen:
            continue
        known, sure = receivers(event.to)
        seen.add((event.to, event.name))
        if any(chart.knows(event.name) for chart in known):
            continue
        subject = f"no rule{f' of {event.to!r}' if event.to else ''} takes {event.name!r}"
        if meant := next(filter(None, (chart.meant(event.name, loosely=sure) for chart in known)), None):
            yield Finding(event.where, "near-miss", f"{subject}; did you mean {meant!r}?")
        elif sure and event.action != "publish":
            yield Finding(event.where, "unhandled-event", f"{subject}; add one, or correct the name")


def _mail(words: dict[Model, Vocabulary]) -> Iterator[Finding]:
    for model in words:
        for action, does in analyse(model).items():
            for name in does.sent:
                if not any(chart.knows(name) for chart in words.values()):
                    for meant in filter(None, (chart.meant(name, loosely=False) for chart in words.values())):
                        message = f"{name!r} is sent, but no chart here takes it; did you mean {meant!r}?"
                        yield Finding(action.where, "near-miss", message)
