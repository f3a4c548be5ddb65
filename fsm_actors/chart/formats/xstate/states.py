"""From the items of an XState machine to a spec.

XState tells a machine that a state is done, that a delay is over or that invoked work has ended by an ordinary event,
which a wildcard or another state can take. So a final state raises that event from an enter hook, and a task from its
own rule. A timer does so only if something else could take the event, and otherwise holds its transitions itself.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, Final

from fsm_actors import limits
from fsm_actors.chart.data import data_class, declare_field
from fsm_actors.chart.events import patterns_for
from fsm_actors.chart.formats.documents import Item, Reader
from fsm_actors.chart.formats.imported import Text, done_test, javascript_order, nearest_name
from fsm_actors.chart.formats.items import too_many_fields
from fsm_actors.chart.formats.xstate import keys
from fsm_actors.chart.formats.xstate.code import CodeWriter, hidden_rule
from fsm_actors.chart.formats.xstate.invoking import Invocation
from fsm_actors.chart.formats.xstate.running import CHILDREN
from fsm_actors.chart.formats.xstate.targets import Targets, move_in_4, move_in_5
from fsm_actors.chart.spec import ChartSpec, Code, HookSpec, RuleSpec, StateSpec, TriggerSpec
from fsm_actors.errors import ChartError, suggest

_TYPES: Final = ("atomic", "compound", "parallel", "final", "history")
_UNSUPPORTED: Final = {
    "activities": "use `invoke`, whose work is cancelled when its state is left",
    "route": "write a transition for each way to this state",
    "strict": "remove it, and read `machine.unhandled`",
    "autoForward": "send the events on from an action",
    "onSnapshot": "let the work call `me.emit`",
}
_MOST_TESTED: Final = 200  # final states in one parallel state, each of which tests all the others


def read_xstate(document: Item, version: int, name: str, reader: Reader, bindings: dict[str, Any]) -> ChartSpec:
    if "transitions" in document.value and "order" in document.value:
        advice = "save `JSON.stringify(machine.config)` instead"
        raise ChartError(f"this is the definition that XState derives from a machine; {advice}", document.where)
    return _Importer(document, version, name, reader, bindings).run()


class _Importer:
    def __init__(self, document: Item, version: int, name: str, reader: Reader, bindings: dict[str, Any]) -> None:
        self.version, self.reader = version, reader
        self.top = top = self.mapping(document, "a machine", keys.TOP_KEYS)
        machine = reader.name(top.get("key") or top.get("id"))
        self.spec = ChartSpec(StateSpec(machine or name, None, document.where), origin=f"xstate{version}")
        self.targets = Targets(version, reader.name(top.get("delimiter")) or ".")
        self.words: dict[StateSpec, dict[str, Item]] = {}
        self.ids: dict[StateSpec, str] = {}
        self.add_state(self.spec.root, top, machine or "(machine)")
        self.values: dict[str, Any] = {}  # the default of each field
        self.code = CodeWriter(reader, bindings, self.add_fields(document))
        self.spec.bindings = self.code.bindings
        self.events = {state: self.listed(words.get("on"), "event") for state, words in self.words.items()}
        self.handled = {pattern for groups in self.events.values() for pattern, _ in groups}
        self.invoked = {state: list(self.invocations(state)) for state in self.words}
        self.code.children = {one.id for some in self.invoked.values() for one in some if one.is_chart}
        self.added: list[TriggerSpec] = []  # rules of our own, for the root

    def run(self) -> ChartSpec:
        for state, words in self.words.items():
            with self.reader.checking(state.where):
                self.add_start(state, words)
            entry, leaving = words.get("entry") or words.get("onEntry"), words.get("exit") or words.get("onExit")
            hooks = HookSpec("enter", self.code.actions(entry)), HookSpec("exit", self.code.actions(leaving))
            state.hooks = tuple(hook for hook in hooks if hook.do)
        self.root_hooks = {hook.kind: hook.do for hook in self.spec.root.hooks}
        for state, words in self.words.items():
            self.add_behaviour(state, words)
            if state.final and (lines := list(self.done_events(state))):
                state.hooks += (HookSpec("enter", tuple(Code(Text(line), state.where) for line in lines)),)
        self.spec.root.triggers += tuple(self.added)
        if self.code.children:
            self.values[CHILDREN] = []
        if self.values:
            self.spec.data = data_class([declare_field(name, self.values, "any") for name in self.values])
        return self.spec

    def mapping(self, item: Item, what: str, known: dict[int, tuple[str, ...]], *more: str) -> dict[str, Item]:
        other = 9 - self.version
        foreign = {*known[other]} - {*known[self.version]}
        present = foreign.intersection(item.value) if isinstance(item.value, dict) else ()
        words = self.reader.mapping(item, f"{what} of XState", (*known[self.version], *more, *present))
        for key in present:
            cause = f"`{key}` belongs to XState {other}, but the rest of this file is for version {self.version}"
            self.reader.fault(words.pop(key), f"{cause}; write it all for one version")
        for key, advice in _UNSUPPORTED.items():
            if key in words and words[key].value not in (None, False, []):
                self.reader.cannot_run(words[key], f"XState's `{key}` is not supported; {advice}")
        return words

    def add_state(self, state: StateSpec, words: dict[str, Item], usual_id: str) -> None:
        reader = self.reader
        self.words[state], self.targets.keys[state] = words, {}
        name = reader.name(words.get("id")) or usual_id
        self.ids[state] = name.replace("*", "_")  # for the names of events, in which it would be a wildcard
        if (first := self.targets.ids.setdefault(name, state)) is not state and "id" in words:
            reader.fault(words["id"], f"the id {name!r:.80} is that of {first.path or first.name!r} too; rename one")
        children = reader.mapping(words.get("states"), "names and their states")
        kind = reader.name(words.get("type"))
        if kind not in (None, *_TYPES):
            reader.fault(words["type"], f"`type` cannot be {kind!r:.80}{suggest(kind, _TYPES)}")
        history = words["history"].value if "history" in words else None
        if kind == "history" or (history and not kind and not children):
            state.history = reader.name(words["history"]) if history and history is not True else "shallow"
        state.final = kind == "final"
        state.parallel = bool(children) and (kind == "parallel" or reader.flag(words.get("parallel")))
        state.meta = self.meta(words, "description", "tags", *["output"] * (state.parent is None))
        for key in sorted(children, key=javascript_order):
            item = children[key]
            with reader.checking(item):
                child = self.spec.add_state(state, StateSpec(key.replace("/", "|"), None, item.place))
                self.targets.keys[state][key] = child
                inner = self.mapping(item, "a state", keys.STATE_KEYS)
                self.add_state(child, inner, f"{usual_id}{self.targets.delimiter}{key}")
                if child.final and state.parallel:
                    advice = "put a final state inside it"
                    reader.cannot_run(item, f"a region that is itself final is not supported; {advice}")
                    child.final = False

    def meta(self, words: dict[str, Item], *notes: str) -> Any:
        """`meta`, with the descriptions and tags beside it."""
        meta = self.reader.plain(words.get("meta"))
        found = {key: self.reader.plain(words[key]) for key in notes if key in words and words[key].value}
        if isinstance(found.get("tags"), str):
            found["tags"] = [found["tags"]]
        return found | (meta or {}) if found and isinstance(meta, dict | None) else meta

    def add_fields(self, document: Item) -> dict[str, str]:
        """A field for each key of the context, and for each other that an `xstate.assign` gives a value."""
        context = self.reader.mapping(self.top.get("context"), "fields and their values")
        names = dict.fromkeys([*context, *_assigned(document)])
        if len(names) > limits.FIELDS:
            raise too_many_fields(document.where)
        fields: dict[str, str] = {}
        taken = {CHILDREN}
        for name in sorted(names, key=lambda name: nearest_name(name) != name):  # a name that fits is never changed
            taken.add(fields.setdefault(name, nearest_name(name, taken)))
        self.values = {fields[name]: self.reader.plain(context.get(name)) for name in names}
        return fields

    def add_start(self, state: StateSpec, words: dict[str, Item]) -> None:
        reader, item = self.reader, words.get("target" if state.history else "initial")
        if state.history and state.parent and item:
            state.places = {"default": item.place}
            with reader.checking(item):
                values = [reader.plain(one) for one in reader.each(item)]
                state.default = tuple(one for value in values for one in self.targets.in_value(value, state.parent))
        if state.history or state.parallel or not state.children:
            return
        if item and isinstance(item.value, dict):
            inner = reader.mapping(item, "`initial`", ("target", "actions", "meta", "description"), ["target"])
            if reader.each(inner.get("actions")):
                advice = "move them to the `entry` of the first state"
                reader.cannot_run(inner["actions"], f"`actions` in `initial` are not supported; {advice}")
            item = inner.get("target")
        if item is None or item.value is None:
            reader.cannot_run(state.where, f"{state.name!r} has states but no `initial`; name its first state")
            state.initial = tuple(child for child in state.children.values() if not child.history)[:1]
        elif key := reader.name(item):
            state.places = {"initial": item.place}
            with reader.checking(item):
                state.initial = (self.targets.child(state, key),)

    def listed(self, given: Item | None, key: str) -> list[tuple[str, Item]]:
        """The transitions of `on` or `after` by their event or delay. In version 4's lists each has that as `key`."""
        if given is None or not isinstance(given.value, list):
            groups = self.reader.mapping(given, f"{key}s and their transitions")
            # XState asks the exact name first, and then the wildcards from the longest down.
            names = sorted(groups, key=lambda name: (1, -len(name)) if "*" in name else (0, javascript_order(name)))
            return [(name, groups[name]) for name in names]
        found: dict[str, Item] = {}
        named = []
        for item in given.value:
            if isinstance(item.value, dict) and key in item.value and item.value[key].text is not None:
                named.append((item.value[key].text, item))
                found.setdefault(item.value[key].text, Item([], item.where)).value.append(item)
            else:
                self.reader.fault(item, f"a transition in this list needs its `{key}`; add it")
        if key == "event" and "*" in found:  # the order of the list decides, also between a name and the wildcard
            return named
        return list(found.items())

    def add_behaviour(self, state: StateSpec, words: dict[str, Item]) -> None:
        own, timed, written = [], [], []
        if "onDone" in words:
            own.append(self.on(state, self.done_name(state), words["onDone"], "done", ("onDone",)))
        for invocation in self.invoked[state]:
            with self.reader.checking(invocation.where):
                own += self.add_invocation(state, invocation)
        for delay, item in self.listed(words.get("after"), "delay"):
            with self.reader.checking(item):
                timed += self.after(state, delay, item)
        for pattern, item in self.events[state]:
            if self.version == 4 and pattern.endswith(".*"):
                self.reader.cannot_run(
                    item, f"XState 4 has no wildcard like {pattern!r:.80}; name the events, or use *"
                )
            kind = "on" if pattern else "always"
            written.append(TriggerSpec(kind, self.rules(state, item), pattern, where=item.place))
        if "always" in words:
            written.append(TriggerSpec("always", self.rules(state, words["always"]), where=words["always"].place))
        state.triggers = (*own, *written, *timed) if self.version == 4 else (*own, *timed, *written)

    def on(self, state: StateSpec, name: str, given: Item, shown: str, place: tuple[Any, ...]) -> TriggerSpec:
        """The transitions for one of XState's own events. `place` is the way to them from their state, in the file."""
        return TriggerSpec("on", self.rules(state, given), Text(name, shown, place), where=given.place)

    def is_handled(self, name: str) -> bool:
        return not self.handled.isdisjoint(patterns_for(name))

    def after(self, state: StateSpec, delay: str, given: Item) -> list[TriggerSpec]:
        seconds, where, home = self.code.delay(delay, given), given.place, self.ids[state]
        length = Code(seconds, where) if isinstance(seconds, str) else seconds
        name = f"xstate.after({delay})#{home}" if self.version == 4 else f"xstate.after.{delay}.{home}"
        if not self.is_handled(name):
            return [TriggerSpec("after", self.rules(state, given), delay=length, where=where)]
        timer = TriggerSpec("after", (hidden_rule(f"me.emit({name!r})", where),), delay=length, where=where)
        shown = f"after {delay if isinstance(seconds, str) else f'{seconds:.10g}s'}"
        return [timer, self.on(state, name, given, shown, ("after", delay))]

    def invocations(self, state: StateSpec) -> Iterator[Invocation]:
        for number, item in enumerate(self.reader.each(self.words[state].get("invoke"))):
            usual_id = f"{self.ids[state]}:invocation[{number}]" if self.version == 4 else f"{number}.{self.ids[state]}"
            with self.reader.checking(item):
                words = self.mapping(item, "an `invoke`", keys.INVOKE_KEYS)
                yield Invocation(self.code, words, usual_id, self.version)

    def add_invocation(self, state: StateSpec, one: Invocation) -> Iterator[TriggerSpec]:
        endings = (one.done, one.error)
        self.added += one.add_to(state, [end for end in endings if end.key in one.words or self.is_handled(end.event)])
        for key, event, _ in endings:
            if key in one.words:
                shown = f"{one.source} {key.removeprefix('on').lower()}"
                yield self.on(state, event, one.words[key], shown, ("invoke", one.id, key))

    def done_name(self, state: StateSpec) -> str:
        return f"{'xstate.' * (self.version == 5)}done.state.{self.ids[state]}"

    def done_events(self, final: StateSpec) -> Iterator[str]:
        """The statements by which a final state tells of itself, its parent and the parallel states around that."""
        parent, old = final.parent, self.version == 4
        if parent is None or parent.parent is None:
            return
        given = self.reader.plain(self.words[final].get("data" if old else "output"))
        fields = f", {'data' if old else 'output'}={given!r}"
        done = [final, parent] if old else [parent]
        while (above := done[-1].parent) and above.parallel and above.parent and not (old and len(done) > 2):
            done.append(above)
        for state in done:
            if "onDone" not in self.words[state] and not self.is_handled(self.done_name(state)):
                continue
            if not state.parallel:
                yield f"me.emit({self.done_name(state)!r}{fields})"
            elif (test := done_test(state)).count("is_in") <= _MOST_TESTED:
                yield f"if {test}: me.emit({self.done_name(state)!r})"
            else:
                self.reader.cannot_run(state.where, f"{state.name!r} has over {_MOST_TESTED} final states; split it")
                return

    def rules(self, source: StateSpec, given: Item) -> tuple[RuleSpec, ...]:
        rules = []
        for item in given.value if isinstance(given.value, list) else [given]:
            with self.reader.checking(item):
                rules.append(self.rule(source, item))
        return tuple(rules)

    def rule(self, source: StateSpec, item: Item) -> RuleSpec:
        reader, root = self.reader, self.spec.root
        words = {"target": item}
        if isinstance(item.value, dict):
            words = self.mapping(item, "a transition", keys.TRANSITION_KEYS, "event", "delay")
        states: list[StateSpec] = []
        if "in" in words:  # it is read from the source's grandparent
            with reader.checking(words["in"]):
                states += self.targets.in_value(reader.plain(words["in"]), (source.lineage()[:-2] or [root])[-1])
        when = self.code.guard(words.get("guard") or words.get("cond"), [state.path for state in states], item)
        do, rule = self.code.actions(words.get("actions")), RuleSpec()
        target = words.get("target")
        if target and target.value != "" and (names := reader.names(target)):
            with reader.checking(target):
                targets = list(dict.fromkeys(self.targets.find(name, source) for name in names))
                if self.version == 5:
                    move = move_in_5(source, targets, reader.flag(words.get("reenter")))
                else:
                    relative = any(name.startswith(self.targets.delimiter) for name in names)
                    move = move_in_4(source, targets, reader.flag(words.get("internal"), relative))
                if move.enters_root and any(self.top[key].value for key in ("after", "invoke") if key in self.top):
                    cause = "entering the machine itself again is not supported if it has `after` or `invoke`"
                    reader.cannot_run(target, f"{cause}; target one of its states, as in '.name'")
                hooks = self.root_hooks
                do = (*hooks.get("exit", ()) * move.exits_root, *do, *hooks.get("enter", ()) * move.enters_root)
                rule = move.rule
        return rule._replace(where=(target or item).place, when=when, do=do, meta=self.meta(words, "description"))


def _assigned(item: Item) -> Iterator[str]:
    if isinstance(item.value, dict):
        if "type" in item.value and item.value["type"].value == "xstate.assign":
            params = item.value.get("params", item).value
            values = params.get("assignment") if isinstance(params, dict) else None
            yield from values.value if values and isinstance(values.value, dict) else ()
        for inner in item.value.values():
            yield from _assigned(inner)
    elif isinstance(item.value, list):
        for inner in item.value:
            yield from _assigned(inner)
