"""A compiled chart: the tables that all its entities share. `engine.compile` fills in those that hold code.

Every table is filled on first use and keyed by one state, rule or leaf, or has a fixed bound.
So the tables do not grow with the number of configurations, and an event costs only what its own regions cost.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from operator import itemgetter
from typing import TYPE_CHECKING, Any, Final, NamedTuple, Protocol, TypeVar

from fsm_actors.chart import scopes, sub_behaviours
from fsm_actors.chart.copying import Shared
from fsm_actors.chart.events import BUBBLE, Event, SharedEvent, patterns_for
from fsm_actors.chart.handles import Target, Targets, reference_of
from fsm_actors.chart.model import Acquisition, Action, Arguments, Model, Node, Part, Rule, Timer
from fsm_actors.chart.spec import RuleSpec
from fsm_actors.engine.run.deferred import treats_events_alike
from fsm_actors.engine.run.records import UNARMED
from fsm_actors.engine.run.xstate import adapted

if TYPE_CHECKING:
    from fsm_actors.engine.run.entity import Entity

K = TypeVar("K")
V = TypeVar("V")
Function = Callable[..., Any]
_COMBINATIONS: Final = 256
_MOST_LISTED: Final = 256  # states; beyond that, a list for each route would take too much memory
_LOOP_SAMPLE: Final = 100  # the steps before a livelock whose states it names
_SPARE_NAMES: Final = 4096  # event names cached beyond those that the chart spells out


class Lazy(dict[K, V]):
    __slots__ = ("make",)

    def __init__(self, make: Callable[[K], V]) -> None:
        self.make = make

    def __missing__(self, key: K) -> V:
        value = self[key] = self.make(key)
        return value


class EventConverter(Protocol):
    """An `event_classes.EventClass`. Importing that here would widen the circle of imports."""

    def instance(self, event: Any) -> Any: ...
    def before(self, offer: Function) -> Function: ...


def in_asking_order(rules: Iterable[Rule]) -> list[Rule]:
    return sorted(rules, key=lambda rule: (-rule.priority, rule.node.last, -rule.node.index, rule.number))


def _decline(me: Entity, event: Any) -> Any:
    return BUBBLE


class Route(Lazy[int, Function]):
    """The rules of one trigger. `route.table[me.at[route.slot]](me, event)` chooses among them and takes the step."""

    __slots__ = (
        *("program", "title", "rules", "slots", "slot", "chains"),
        *("alone", "together", "leaves_in", "alike", "table", "event_class"),
    )

    def __init__(self, program: Program, title: str, rules: Iterable[Rule]) -> None:
        self.program, self.title = program, title
        self.rules: dict[Node, list[Rule]] = {}
        for rule in rules:
            self.rules.setdefault(rule.node, []).append(rule)
        self.slots = sorted({node.slot for node in self.rules})
        self.slot = self.slots[0] if self.slots else 0
        self.chains = Lazy(self._chain)  # for a leaf, the rules of the states in its slot, in asking order
        self.alone = Lazy(self._dispatcher)  # for a leaf, the code to run if no other slot has rules to ask
        self.together = Lazy(self._together)  # the same for the leaves of all its slots, of which it keeps a few
        self.leaves_in = itemgetter(*self.slots or [0])
        self.alike: dict[Any, bool] = {}
        make = self._dispatcher if len(self.slots) < 2 else self._for_regions
        every = [rule for own in self.rules.values() for rule in own]
        self.event_class = program.event_class(every)
        super().__init__(adapted(make, every))
        size = len(program.model.nodes) + 1  # the last entry stands for an empty slot
        # The route itself would serve as its table, but Python reads a list several times as fast.
        self.table: list[Function] | Route = [self._fill] * size if size <= _MOST_LISTED else self

    def _fill(self, me: Entity, event: Any) -> Any:
        leaf = me.at[self.slot]
        function = self.table[leaf] = self[leaf]
        return function(me, event)

    def clear(self) -> None:
        super().clear()
        if isinstance(self.table, list):
            self.table[:] = [self._fill] * len(self.table)

    def candidates(self, me: Entity) -> list[Rule]:
        return in_asking_order(rule for slot in self.slots for rule in self.chains[me.at[slot]])

    def treats_events_alike(self, me: Entity) -> bool:
        """Whether the active states, having just let one event pass or wait, would do the same with any other."""
        leaves = self.leaves_in(me.at)
        if (alike := self.alike.get(leaves)) is None:
            if len(self.slots) > 1 and len(self.alike) >= _COMBINATIONS:
                self.alike.clear()
            alike = self.alike[leaves] = treats_events_alike(self.candidates(me))
        return alike

    def _chain(self, leaf: int) -> list[Rule]:
        return in_asking_order(rule for node in self.program.lines[leaf] for rule in self.rules.get(node, ()))

    def _dispatcher(self, leaf: int) -> Function:
        chain = self.chains[leaf]
        return self._offering(chain, self.program.model.nodes[leaf]) if chain else _decline

    def _offering(self, rules: Sequence[Rule], leaf: Node | None) -> Function:
        function = self.program.dispatcher(self.title, rules, leaf)
        return self.event_class.before(function) if self.event_class else function

    def _for_regions(self, leaf: int) -> Function:
        """`always` and `poll` rules are seldom enabled, so one function that searches all regions is quickest."""
        if self:
            return next(iter(self.values()))
        searched = (self is self.program.always or self is self.program.poll) and not self.program.traced
        return self.program.searcher(self) if searched else self._spread

    def _spread(self, me: Entity, event: Any) -> Any:
        return self.together[self.leaves_in(me.at)](me, event)

    def _together(self, leaves: tuple[int, ...]) -> Function:
        if len(self.together) >= _COMBINATIONS:
            self.together.clear()
        asked = [leaf for leaf in leaves if self.chains[leaf]]
        if len(asked) < 2:
            return self.alone[asked[0] if asked else -1]
        rules = in_asking_order(rule for leaf in asked for rule in self.chains[leaf])
        return self._offering(rules, None)


class Inbound(NamedTuple):
    """What a chart does with events of one name."""

    route: Route
    bits: int  # in the event set
    gathers: Sequence[Rule]  # those that wait for it


class Program(Shared):
    """A `traced` program reports each step to observers, and so takes all of them by the general path."""

    # Generated functions of `(me, event)`, or of `(me, dt)` for hooks that run in a tick.
    start: Function  # runs the setup hooks and enters the first states
    askers: Lazy[Rule, Function]  # tests a rule's guard and runs its handler
    probes: Lazy[Rule, Function]  # tests the guard only
    arguments: Lazy[Rule, Function]  # gives the values of a rule's `args`, or None after an error
    effects: Lazy[Rule, Function]  # runs a rule's `do`
    steps: Lazy[tuple[Rule, int], Function]  # takes one rule's whole step from the leaf in its scope
    inherited: Lazy[tuple[str, tuple[Rule, ...]], Function]  # asks the outer rules that several leaves share
    state_changes: Lazy[tuple[str, Node], Function]  # enters, exits, pauses or resumes one state
    hooks: Lazy[tuple[str, Node], Function]  # runs one state's hooks of one kind
    updates: Lazy[int, Function | None]  # runs the update hooks of a leaf and the states around it
    requests: Lazy[Acquisition, Function]  # joins a queue, as entering its state does
    endings: Lazy[int, Function]  # exits a leaf and all the states around it
    turn_each: Function  # takes `(entities, dt)`, and gives each its turn of a tick

    def __init__(self, model: Model, traced: bool) -> None:
        self.model, self.traced = model, traced
        self.trusts_fields = True  # until a field that is declared as a number is found to hold None
        self.width = model.root.width
        self.nowhere = [-1] * self.width + [0] * model.cells  # `Entity.at` while no state is active
        self.unarmed = [UNARMED] * model.timer_cells
        self.outside = Action("outside", model.root, model.root.part)  # stands for code outside the chart
        self.lines: Lazy[int, tuple[Node, ...]] = Lazy(self._line)

        self._patterns: dict[tuple[Part, str], list[Rule]] = {}
        self._gathers: dict[tuple[Part, str], list[Rule]] = {}
        self._bits: dict[tuple[Part, str], int] = {}
        triggers: dict[str, list[Rule]] = {}
        for rule in model.rules():
            triggers.setdefault(rule.trigger, []).append(rule)
            if rule.trigger == "on":
                self._patterns.setdefault((rule.part, rule.pattern), []).append(rule)
            for name in rule.events:
                if rule.trigger == "gather":
                    self._gathers.setdefault((rule.part, name), []).append(rule)
                else:
                    self._bits.setdefault((rule.part, name), 1 << len(self._bits))
        settling = triggers.get("always", []) + triggers.get("gather", [])
        self.always = Route(self, "always", settling) if settling else None
        self.poll = Route(self, "poll", triggers["poll"]) if "poll" in triggers else None
        self.done = {
            node: Route(self, "done", [rule for rule in node.rules if rule.trigger == "done"])
            for node in dict.fromkeys(rule.node for rule in triggers.get("done", ()))
        }
        self.timed: dict[Timer, Route] = {
            timer: Route(self, timer.label, timer.rules) for node in model.nodes for timer in node.timers
        }
        self.granted: dict[Acquisition, Route] = {
            one: Route(self, f"acquire {one.label!r}", [one.rule]) for node in model.nodes for one in node.acquisitions
        }
        holders = {one.holder for one in self.granted}  # after a pop, any state may be the one that holds the units
        self.holders = {node for node in model.nodes[1:] if node in holders or None in holders}
        if self.granted:
            self.holders.add(model.root)  # it keeps the places of requests that were pre-empted
        self.defers = any(rule.move == "defer" for rule in triggers.get("on", ()))
        self.needs_settling = self.always is not None or self.defers  # even if nothing was raised
        self.unwatched_steps = max(model.spec.max_steps - _LOOP_SAMPLE, 0)
        self.keeps = any(rule.keeps for rule in model.rules())
        self.remembers = any(node.remembers for node in model.nodes)
        self.has_paused_hooks = any("paused" in node.hooks for node in model.nodes)
        self.checks_alarms = bool(self.timed) and not traced  # whether its turn loop looks for alarms that have rung
        self.has_event_set = bool(self._bits)
        self.update_slots = sorted({node.slot for node in model.nodes if "update" in node.hooks})
        self.has_turns = bool(self.update_slots) or self.has_paused_hooks or self.poll is not None
        self.subscriptions = {pattern for node in model.nodes for pattern in node.subscribe}
        self.awaits = [action for action in model.actions() if action.is_async or action.kind == "task"]

        self.inbound: Lazy[str, Inbound] = Lazy(self._inbound)
        # For names that need only their route: its slot and table, an event with no fields, and `needs_settling`.
        self.plain: dict[Any, tuple[int, list[Function] | Route, Event, bool]] = {}
        self._routes: dict[tuple[tuple[Part, str], ...], Route] = {}
        self.entries: Lazy[Rule, list[Node]] = Lazy(self._entries)
        self.references: Lazy[tuple[Action, Target], Node] = Lazy(self._reference)
        self.combined_steps: dict[tuple[Rule, ...], Function] = {}  # the step of rules that have been chosen together
        self._moves: dict[tuple[Any, ...], Rule] = {}

    def dispatcher(self, title: str, chain: Sequence[Rule], leaf: Node | None) -> Function:
        """A function that chooses among `chain` and takes the step. `leaf` is given if they all share its slot."""
        raise NotImplementedError

    def event_class(self, rules: Iterable[Rule]) -> EventConverter | None:
        """What turns an event sent by name into the class that `rules` take, or None."""
        raise NotImplementedError

    def searcher(self, route: Route) -> Function:
        """A function that chooses among the active rules of `route`, in any configuration, and takes the step."""
        raise NotImplementedError

    def distrust_fields(self) -> None:
        """Has the guards written anew, with their tests for None. An error in every turn would cost far more."""
        raise NotImplementedError

    def find(self, state: Target) -> Node:
        """The state that a reference from outside the chart means."""
        return self.references[self.outside, state]

    def mask_of(self, rule: Rule) -> int:
        return sum(self._bits[rule.part, name] for name in set(rule.events))

    def move(self, action: Action, kind: str, targets: Targets, reenter: bool, with_args: bool = False) -> Rule:
        """The rule for a `me.goto` or `me.push`. Raises `IllegalTransition` or `UnknownName`."""
        several = isinstance(targets, list | tuple)
        nodes = tuple([self.references[action, target] for target in (targets if several else [targets])])  # type: ignore[union-attr, index]
        key = (action, kind, nodes, reenter, with_args)
        if key not in self._moves:
            rule = Rule(RuleSpec(action.where, kind), action.node, action.part, "code")
            scopes.aim(rule, nodes, reenter=reenter)
            if with_args:
                rule.args = Arguments(rule, sub_behaviours.callee_of(rule), {})
            self._moves[key] = rule
        return self._moves[key]

    def _line(self, leaf: int) -> tuple[Node, ...]:
        """A leaf and the states around it that share its slot, from the top down."""
        last = self.model.nodes[leaf]
        return tuple(node for node in last.lineage if node.slot == last.slot) if leaf >= 0 else ()

    def _inbound(self, name: str) -> Inbound:
        if len(self.inbound) > len(self._patterns) + _SPARE_NAMES:
            self.inbound.clear()
            self.plain.clear()
        names = [(part, part.local(name)) for part in self.model.parts]
        keys = [(part, pattern) for part, local in names for pattern in patterns_for(local)]
        matched = tuple(key for key in keys if key in self._patterns)
        if matched not in self._routes:
            self._routes[matched] = Route(
                self, f"on {name!r}", (rule for key in matched for rule in self._patterns[key])
            )
        route = self._routes[matched]
        bits = sum(self._bits.get(key, 0) for key in names)
        gathers = [rule for key in names for rule in self._gathers.get(key, ())]
        if not (bits or gathers or name.startswith("error.")):
            self.plain[name] = route.slot, route.table, SharedEvent(name), self.needs_settling
        return Inbound(route, bits, gathers)

    def _entries(self, rule: Rule) -> list[Node]:
        """What `rule` enters; empty if that depends on history."""
        states = scopes.entering(rule, {})
        passes = [*rule.targets, *(target for node in states for target in node.initial)]
        return [] if any(node.history for node in passes) else states

    def _reference(self, key: tuple[Action, Target]) -> Node:
        action, target = key
        return action.part.find(reference_of(target), action.node)
