"""From SCXML's elements to a spec.

- A transition's domain, as W3C defines it, becomes the rule's `within`.
- An event descriptor matches by prefix, so `a` becomes `a.*`; `*` matches errors too.
- A final state raises `done.state.ID` from an enter hook, which puts it in the queue where W3C does.
- An error that no transition takes gives a warning, is logged, and does not stop the machine.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Callable
from pathlib import PurePath
from typing import Any, Final

from fsm_actors import limits
from fsm_actors.chart.data import data_class, declare_field
from fsm_actors.chart.events import ERROR, patterns_for
from fsm_actors.chart.formats.documents import Reader
from fsm_actors.chart.formats.imported import done_test, nearest_name
from fsm_actors.chart.formats.items import too_many_fields
from fsm_actors.chart.formats.scxml import running
from fsm_actors.chart.formats.scxml.content import Content
from fsm_actors.chart.formats.scxml.defaults import NOTES, Defaults
from fsm_actors.chart.formats.scxml.dialect import Script
from fsm_actors.chart.formats.scxml.ecmascript import Scope
from fsm_actors.chart.formats.scxml.elements import STATES, Element, parse_xml
from fsm_actors.chart.formats.scxml.invoking import add_invoke
from fsm_actors.chart.formats.scxml.running import INVOKED, SENDS
from fsm_actors.chart.formats.scxml.scripts import variables
from fsm_actors.chart.formats.text import decode
from fsm_actors.chart.handles import ChartHandle
from fsm_actors.chart.language import sizes
from fsm_actors.chart.spec import ChartSpec, Code, HookSpec, RuleSpec, StateSpec, TriggerSpec
from fsm_actors.errors import ChartError, DataError, UnknownName, suggest

_BOUND: Final = "scxml_bound"  # with late binding, the states whose data has been given its values
_TAKEN: Final = ("js", SENDS, NOTES, _BOUND)
_FALLIBLE: Final = ("send", "cancel", "assign", "foreach", "donedata", "script", "custom", "invoke")
_MOST_TESTED: Final = 40  # states below a parallel one; past this, testing them all in each final would be quadratic


def read_scxml(
    content: bytes, file: str, reader: Reader, bindings: dict[str, Any], fetch: Callable[[str], bytes]
) -> ChartSpec:
    """`fetch` gives what a file holds, by its path from this one."""
    top = parse_xml(content, file, reader)
    for element in top.walk():
        if element.tag in ("data", "script") and (path := element.get("src")):
            try:
                if re.match(r"\w+://", path):
                    raise ChartError("a URL is never fetched; save the file beside the chart")
                element.pieces = [decode(fetch(path.removeprefix("file:")), path)]
            except ChartError as error:
                reader.cannot_run(element.where, f"cannot read the `src` {path!r:.200}: {error.cause}")
    return _Importer(top, reader, bindings).run()


class _Importer:
    def __init__(self, top: Element, reader: Reader, bindings: dict[str, Any]) -> None:
        self.top, self.reader = top, reader
        name = top.get("name") or PurePath(top.where.file).stem
        self.spec = ChartSpec(StateSpec(name, None, top.where), bindings=bindings)
        self.elements = {self.spec.root: top}
        self.states: dict[str, StateSpec] = {}
        self.fields: dict[str, str] = {}
        self.values: dict[str, Any] = {}
        self.handled = {
            pattern for element in top.walk() if element.tag == "transition" for pattern in _patterns(element)
        }
        self.tests: dict[StateSpec, str | None] = {}
        scope = Scope(name, top.get("datamodel").lower(), self.fields, bindings, lambda id: f"/{self.find(id).path}")
        self.invoked: dict[str, Element] = {}
        for number, (holder, element) in enumerate(((h, e) for h in top.walk() for e in h.all("invoke")), 1):
            id = element.attributes["id"] = element.get("id") or f"{holder.get('id') or 'invoke'}.{number}"
            if self.invoked.setdefault(id, element) is not element or "/" in id:
                reader.cannot_run(element.where, f"an <invoke> needs an id of its own with no '/', not {id!r:.80}")
        self.content = Content(reader, scope, self.handled, self.invoked)

    def run(self) -> ChartSpec:
        root, where = self.spec.root, self.top.where
        self.add_states(root, self.top)
        if self.invoked:
            self.values |= {INVOKED: {}, SENDS: 0}
        self.add_fields()
        blocks = {state: self.add_start(state, element) for state, element in self.elements.items()}
        self.defaults = Defaults({state: block for state, block in blocks.items() if block})
        for state, element in self.elements.items():
            with self.reader.checking(element.where):
                self.add_behaviour(state, element)
        for state in self.defaults.watched:
            if not state.history:
                with self.reader.checking(state.where):
                    self.defaults.add_hooks(state)
        if self.defaults.watched:
            self.values[NOTES] = self.defaults.first_notes()
        self.add_own_rules()
        if any(map(_may_fail, self.top.walk())):
            log = Code("me.log.warning(event.error, failed_in=event.state)", where)
            report = RuleSpec(where, do=(log, Code(Script("js.report(event.error)"), where)))
            root.triggers += (TriggerSpec("on", (report,), ERROR, where=where),)
        if self.values:
            self.spec.data = data_class([declare_field(name, self.values, "any") for name in self.values])
        return self.spec

    def add_own_rules(self) -> None:
        """These are asked before any transition, and pass on what the document may want to see."""
        handlers = [(name, running.publish, element) for name, element in self.content.for_host.items()]
        if any(isinstance(value, ChartHandle) for value in self.spec.bindings.values()):
            handlers += [("stopped", running.hear_of_end, element) for element in self.invoked.values()][:1]
        for name, handler, element in handlers:
            rule = RuleSpec(element.where, handler=Code(handler, element.where), priority=1)
            self.spec.root.triggers += (TriggerSpec("on", (rule,), name, where=element.where),)

    def find(self, name: str) -> StateSpec:
        if name not in self.states:
            raise UnknownName(f"there is no state {name!r:.80}{suggest(name, self.states)}")
        return self.states[name]

    def choice(self, element: Element, attribute: str, *words: str) -> str:
        """An attribute that is one of `words`, and the first of them if it is not given."""
        word = element.get(attribute) or words[0]
        if word not in words:
            self.reader.fault(element.where, f"`{attribute}` cannot be {word!r:.80}{suggest(word, words)}")
        return word if word in words else words[0]

    def twice(self, name: str, element: Element, first: Element) -> None:
        cause = f"the id {name!r:.80} is given twice (first on line {first.where.line}); rename one"
        self.reader.fault(element.where, cause)

    def add_states(self, parent: StateSpec, holder: Element) -> None:
        for element in holder.all(*STATES):
            name = element.get("id") or f"{element.tag}#{len(self.states) + 1}"
            if name in self.states:
                self.twice(name, element, self.elements[self.states[name]])
                continue
            state = StateSpec(name, None, element.where, final=element.tag == "final")
            state.parallel = element.tag == "parallel" and bool(element.all(*STATES))
            if element.tag == "history":
                state.history = self.choice(element, "type", "shallow", "deep")
            with self.reader.checking(element.where):
                self.states[name] = self.spec.add_state(parent, state)
                self.elements[state] = element
                self.add_states(state, element)

    def add_fields(self) -> None:
        declared: dict[str, Element] = {}
        for element in self.top.walk():
            if element.tag == "data" and (name := element.get("id")) and declared.setdefault(name, element) != element:
                first = f"{name!r:.80} is given twice (first on line {declared[name].where.line})"
                cause = f"the id {first}, but all states share one set of variables; rename one, or use <assign>"
                self.reader.cannot_run(element.where, cause)
            if element.get("idlocation"):
                self.values[SENDS] = 0
            for attribute in {"data": ["id"], "foreach": ["item", "index"]}.get(element.tag, ()):
                name = element.get(attribute)
                if name and element.tag == "foreach" and not name.replace("$", "_").isidentifier():
                    cause = f"{name!r:.80} cannot name a variable; use letters and digits"
                    self.reader.cannot_run(element.where, cause)
                self.add_field(name, element)
        for script in (element for element in self.top.walk() if element.tag == "script"):
            for name in variables(script.text, self.spec.bindings):
                self.add_field(name, script)

    def add_field(self, name: str, element: Element) -> None:
        if name and name not in self.fields:
            if len(self.fields) >= limits.FIELDS:
                raise too_many_fields(element.where)
            ours = nearest_name(name, _TAKEN, self.values)
            self.fields[name], self.values[ours] = ours, None

    def add_start(self, state: StateSpec, element: Element) -> tuple[Code, ...]:
        """Sets `initial`, or a history's `default`, and returns the content that goes with it."""
        named = element.get("initial") or element.get("initialstate")
        holders = [element] if state.history else element.all("initial")
        ways = [way for holder in holders for way in holder.children]
        where = ways[0].where if ways else element.where
        with self.reader.checking(where):
            if len(ways) + bool(named) > 1:
                raise DataError(f"{state.name!r} has more than one way to start; keep one")
            if ways and not ways[0].get("target"):
                raise DataError("this <transition> needs `target`; add it")
            if ways and ways[0].get("cond"):  # an `event` is only the label that Qt Creator gives to every arrow
                self.reader.cannot_run(where, "this <transition> is always taken, so it has no `cond`; remove that")
            targets = tuple(map(self.find, (ways[0].get("target") if ways else named).split()))
            state.default, state.initial = (targets, ()) if state.history else ((), targets)
            state.places = {"initial": where, "default": where}
        return self.content.block(ways[0]) if ways else ()

    def add_behaviour(self, state: StateSpec, element: Element) -> None:
        if state.history:
            return
        hooks = self.data_hooks(state, [data for model in element.all("datamodel") for data in model.children])
        hooks += [HookSpec("enter", (self.content.code(script),)) for script in element.all("script")]
        for child in element.all("onentry", "onexit"):
            hooks.append(HookSpec("enter" if child.tag == "onentry" else "exit", self.content.block(child)))
        if state.final and state.parent:
            hooks += [
                HookSpec("enter", (Code(Script(line), state.where),)) for line in self.done(state.parent, element)
            ]
        state.hooks += tuple(hook for hook in hooks if hook.do)
        for invoke in element.all("invoke"):
            add_invoke(state, invoke, self.content)
        triggers = []
        for transition in element.all("transition"):
            with self.reader.checking(transition.where):
                rules, where = (self.rule(state, transition),), transition.where
                on = [TriggerSpec("on", rules, pattern, where=where) for pattern in _patterns(transition)]
                triggers += on or [TriggerSpec("always", rules, where=where)]
        state.triggers += tuple(triggers)

    def data_hooks(self, state: StateSpec, declared: list[Element]) -> list[HookSpec]:
        """A value that is spelt out is the field's default. Any other is worked out, unless the caller gave one."""
        late = bool(declared and state.parent and self.choice(self.top, "binding", "early", "late") == "late")
        hooks = []
        for data in declared:
            with self.content.reading(data):
                if not data.get("id"):
                    raise DataError("<data> needs `id`; add it")
                name, value = self.fields.get(data.get("id")), self.content.value(data)
                if name is None or (not late and self.set_default(name, value)):
                    continue
                test = f"not {_BOUND}[{state.name!r}]" if late else f"{name} is None"
                shown = f"{data.get('id')} = {data.get('expr') or data.text or 'undefined'}"
                code = Code(Script(f"if {test}: {name} = {value}", shown), data.where)
                hooks.append(HookSpec("enter" if late else "setup", (code,)))
        if late:
            self.values[_BOUND] = {}
            hooks.append(HookSpec("enter", (Code(Script(f"{_BOUND}[{state.name!r}] = True"), state.where),)))
        return hooks

    def set_default(self, name: str, value: str) -> bool:
        try:
            default = ast.literal_eval(value)
        except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
            return False
        self.values[name] = sizes.sized(default)
        return True

    def done(self, parent: StateSpec, final: Element) -> list[str]:
        lines = []
        data = "None"
        for given in final.all("donedata")[:1]:
            with self.content.reading(given):
                data = self.content.payload(given)
        if not parent.parent and data != "None":
            lines.append(f"if js.is_invoked(): js.finish({data})")
        name = f"done.state.{parent.name}"
        if parent.parent and (data != "None" or self.is_handled(name)):
            lines.append(f"me.emit({name!r})" if data == "None" else f"js.send({name!r}, {data}, 0, '#_internal')")
        while parent.parent and parent.parent.parallel:
            parent = parent.parent
            if self.is_handled(name := f"done.state.{parent.name}") and (test := self.done_test(parent)):
                lines.append(f"if {test}: me.emit({name!r})")
        return lines

    def is_handled(self, name: str) -> bool:
        return not self.handled.isdisjoint(patterns_for(name))

    def done_test(self, state: StateSpec) -> str | None:
        """Whether each region of a parallel state is done; None for one so large that a `done` rule is used."""
        if state not in self.tests:
            self.tests[state] = test = done_test(state)
            if test.count("is_in") > _MOST_TESTED:
                self.tests[state] = None
                rule = RuleSpec(state.where, do=(Code(f"me.emit({'done.state.' + state.name!r})", state.where),))
                state.triggers += (TriggerSpec("done", (rule,), where=state.where),)
        return self.tests[state]

    def rule(self, source: StateSpec, element: Element) -> RuleSpec:
        where, do = element.where, self.content.block(element)
        when = (
            Code(Script(self.content.condition(element), element.get("cond")), where) if element.get("cond") else None
        )
        internal = self.choice(element, "type", "external", "internal") == "internal"
        targets = tuple(map(self.find, dict.fromkeys(element.get("target").split())))
        if not targets:
            return RuleSpec(where, when=when, do=do)
        candidates = source.lineage() if internal or not source.parent else source.lineage()[:-1]
        above = [set(target.lineage()[:-1]) for target in targets]
        domain = next(s for s in reversed(candidates) if not s.parallel and all(s in states for states in above))
        if notes := self.defaults.notes_for(domain, targets, moving=True):
            do = (Code(Script("\n".join(notes)), where), *do)
        return RuleSpec(where, "to", targets, when, do=do, within=domain)


def _patterns(transition: Element) -> list[str]:
    patterns = []
    for descriptor in transition.get("event").split():
        prefix = re.sub(r"\.\*?$", "", descriptor)
        patterns += ["*", ERROR] if prefix in ("*", "") else [f"{prefix}.*"]
    return list(dict.fromkeys(patterns))


def _may_fail(element: Element) -> bool:
    plain = re.fullmatch(r"(!?In\([^()]*\))?", element.get("cond"))
    return element.tag in _FALLIBLE or bool(element.get("expr")) or not plain
