"""Random charts that use every kind of state, trigger and move, and random input for them.

`grow(seed)` gives a plain tree. `build(tree, log)` makes a chart of it whose callbacks write to `log`. Guards depend
on the length of the log, so two runs that differ once go on differing.
"""

import random
from dataclasses import dataclass, field, replace

from fsm_actors import BUBBLE, Chart

EVENTS = ["a", "b", "c", "c.d"]
HOOKS = ["enter", "exit", "pause", "resume", "update", "paused"]
UNPROMPTED = ["poll", "always"]
MAX_STEPS, MAX_FRAMES = 25, 3


@dataclass(eq=False)
class Node:
    name: str
    parent: "Node | None"
    parallel: bool = False
    final: bool = False
    history: str | None = None
    children: list = field(default_factory=list)
    initial: "Node | None" = None  # or a history's default
    hooks: dict = field(default_factory=dict)  # kind -> Deed
    rules: list = field(default_factory=list)
    defer: str | None = None
    included: bool = False  # whether it is the top of an included chart

    def walk(self):
        return [self, *(node for child in self.children for node in child.walk())]

    @property
    def states(self):
        return [child for child in self.children if not child.history]

    @property
    def lineage(self):
        return [*self.parent.lineage, self] if self.parent else [self]

    @property
    def includes(self):
        """The included charts that its code is in, outermost first. The rules on an include are those of its host."""
        return [node for node in self.lineage[:-1] if node.included]

    @property
    def path(self):
        return "/".join(node.name for node in self.lineage[1:])


@dataclass(eq=False)
class Deed:
    """What a callback does, besides writing its label to the log."""

    label: str
    kind: str = "nothing"  # or emit, raise, bubble, goto, push, pop
    event: str | None = None
    target: Node | None = None
    args: bool = False
    looks: list | None = None  # if it logs the data that it sees: the names of the includes in its own chart
    hosted: bool = False


@dataclass(eq=False)
class Rule:
    node: Node
    trigger: str
    detail: object = None  # a pattern or a delay
    move: str | None = None
    targets: tuple = ()
    reenter: bool = False
    within: Node | None = None
    result: str | None = None
    events: tuple = ()
    priority: int = 0
    guard: int = 0  # holds when the log's length is a multiple of this; 0 for no guard
    deed: Deed | None = None
    handler: bool = False
    args: bool = False


def grow(seed, *, marks=False, regions=True):
    """With `marks`, every state has the four hooks that tell of its coming and going."""
    dice = random.Random(seed)
    flat, names = dice.random() < 0.35 or not regions, (f"s{i}" for i in range(999))

    def sprout(parent, depth):
        node = Node(next(names), parent)
        if parent is None or (depth < 3 and dice.random() < (0.8 if parent.parallel else 0.35)):
            node.parallel = not flat and dice.random() < 0.4
            node.children = [sprout(node, depth + 1) for _ in range(dice.randint(2, 3))]
            if dice.random() < 0.25:
                history = Node(next(names), node, history=dice.choice(["shallow", "deep"]))
                history.initial = dice.choice([None, *node.states])
                node.children.insert(dice.randint(0, 2), history)
            if dice.random() < 0.3:
                node.initial = dice.choice(node.walk()[1:])
        elif not parent.parallel:
            node.final = dice.random() < (0.2 if parent.parent else 0.04)
        return node

    root = sprout(None, 0)
    nodes = root.walk()

    def target(node):
        return dice.choice(node.parent.walk()[1:] if node.parent and dice.random() < 0.7 else nodes[1:])

    def deed(node, label, kinds):
        return Deed(label, dice.choice(kinds), dice.choice(EVENTS), target(node))

    quiet = ["nothing"] * 22 + ["emit", "emit", "goto", "push", "pop", "raise"]
    for node in nodes:
        if node.history:
            continue
        for kind in HOOKS:
            if dice.random() < 0.35 or (marks and kind in HOOKS[:4]):
                node.hooks[kind] = deed(node, f"{kind} {node.path}", quiet)
        node.defer = dice.choice(EVENTS) if dice.random() < 0.08 else None
        for number in range(dice.randint(0, 4 if node.parent else 1)):
            trigger = dice.choices(["on", "after", "every", "poll", "always", "gather", "done"], [16, 2, 1, 2, 1, 1, 2])
            rule, label = Rule(node, trigger[0]), f"rule {node.path} {number}"
            rule.detail = dice.choice([*EVENTS * 3, "*", "c.*", "error.*"] if trigger == ["on"] else [1, 2, 3])
            rule.priority = dice.choice([0] * 8 + [1, -1])
            rule.guard = dice.choice([2, 3, 5] if trigger == ["always"] else [0, 0, 0, 2, 3])
            if trigger == ["on"] and dice.random() < 0.2:
                rule.handler, rule.deed = True, deed(node, label, ["nothing", "bubble", "goto", "push", "pop", "raise"])
                node.rules.append(rule)
                continue
            if trigger == ["gather"] or dice.random() < (0.6 if trigger == ["poll"] else 0.05):
                rule.events = tuple(dice.sample(EVENTS, dice.randint(1, 2)))
            rule.deed = deed(node, label, quiet) if dice.random() < 0.6 else None
            rule.move = dice.choice(["to"] * 4 + ["push"] * 3 + ["pop"] * 2 + [None])
            if rule.move == "pop":
                rule.result = dice.choice([None, *EVENTS])
            elif rule.move:
                rule.targets = tuple(target(node) for _ in range(dice.choice([1, 1, 1, 2])))
                rule.reenter = dice.random() < 0.15
                rule.within = dice.choice(node.lineage) if dice.random() < 0.1 else None
            node.rules.append(rule)
        node.rules = [rule for rule in node.rules if is_possible(rule)]
    return root


def grow_polled(seed):
    """A chart in which most rules wait for no event, so that its turns have much to do. Each feature is in some."""
    dice = random.Random(seed)
    root = grow(seed, regions=dice.random() < 0.8)
    triggers = dice.choice([["poll"], ["always"], ["poll", "always"]])
    defers, pauses, updates = dice.random() < 0.4, dice.random() < 0.4, dice.choice([0, 0.5, 1])
    for node in root.walk():
        node.defer = node.defer if defers else None
        node.rules = [rule for rule in node.rules if rule.trigger in triggers or rule.trigger not in UNPROMPTED]
        node.hooks = {kind: deed for kind, deed in node.hooks.items() if kind != "paused" or pauses}
        if not node.history and dice.random() < updates:
            node.hooks.setdefault("update", Deed(f"update {node.path}"))
        for rule in node.rules:
            if rule.trigger == "on" and not rule.handler and dice.random() < 0.6:
                rule.trigger = dice.choice(triggers)
                rule.guard = dice.choice([2, 3, 7] if rule.trigger == "poll" else [7, 11, 13])
    return root


def grow_called(seed):
    """A chart in which some states are included charts, and many moves call those with `args`."""
    dice = random.Random(seed)
    root = grow(seed, marks=dice.random() < 0.7, regions=dice.random() < 0.5)
    nodes = [node for node in root.walk() if not node.history]
    for node in nodes[1:]:
        node.included = not node.final and dice.random() < (0.7 if node.children else 0.2)
    called = [node for node in root.walk() if node.included or (node.includes and dice.random() < 0.2)]
    for node in nodes:
        for rule in node.rules:
            if rule.targets and called and dice.random() < 0.6:
                call = replace(rule, targets=(dice.choice(called),), args=dice.random() < 0.75)
                if is_possible(call):
                    rule.targets, rule.args = call.targets, call.args
        inner = [one.name for one in nodes if one.included and one.includes == node.includes]
        for deed in filter(None, (*node.hooks.values(), *(rule.deed for rule in node.rules))):
            deed.looks, deed.hosted = inner, bool(node.includes)
            if called and dice.random() < 0.6:
                deed.target, deed.args = dice.choice(called), True
    return root


def callee(rule):
    """The included chart that a rule's `args` go to, if the rule enters it."""
    scope = scope_for(rule.node, rule.targets, rule.reenter, rule.within)
    tops = [node for node in rule.targets[0].lineage if node.included]
    return tops[-1] if tops and holds(scope, tops[-1]) else None


def holds(outer, inner):
    return outer in inner.lineage[:-1]


def scope_for(source, targets, reenter=False, within=None):
    if within:
        return within
    if not source.parent or (not reenter and all(holds(source, target) for target in targets)):
        scope = source
    else:
        scope = next(up for up in source.lineage[-2::-1] if all(holds(up, target) for target in targets))
    while scope.parallel:
        inner = [region for region in scope.states if all(holds(region, target) for target in targets)]
        if not inner or (inner == [source] and reenter):
            break
        scope = inner[0]
    return scope


def is_possible(rule):
    if not rule.targets:
        return True
    if rule.within and not all(holds(rule.within, target) for target in rule.targets):
        return False
    if rule.args and not callee(rule):
        return False
    if len(set(rule.targets)) == 2:
        first, second = (target.lineage for target in rule.targets)
        depth = sum(a is b for a, b in zip(first, second, strict=False))
        if depth in (len(first), len(second)) or not first[depth - 1].parallel:
            return False
        if first[depth].history or second[depth].history:
            return False
    return rule.move == "to" or not scope_for(rule.node, rule.targets, rule.reenter, rule.within).parallel


class Planned(Exception):
    pass


def perform(deed, log, me, place=lambda node: node):
    log.append(deed.label)
    if deed.looks is not None:
        me.data.runs += 1
        seen = [me.data, *([me.host] if deed.hosted else []), *(getattr(me.data, name) for name in deed.looks)]
        log[-1] += f" {[(data.tag, data.runs) for data in seen]}"
    match deed.kind:
        case "emit":
            me.emit(deed.event)
        case "goto" | "push":
            getattr(me, deed.kind)(place(deed.target), args={"tag": len(log)} if deed.args else None)
        case "pop":
            me.pop(deed.event)
        case "raise":
            raise Planned(deed.label)
        case "bubble":
            return BUBBLE
    return deed.label


def passes(rule, log):
    log.append(f"guard {rule.node.path}")
    if len(log) % 41 == 0:
        raise Planned("guard")
    return len(log) // 2 % rule.guard == 0


def argument(rule, log):
    log.append(f"args {rule.node.path}")
    if len(log) % 23 == 0:
        raise Planned("args")
    return len(log)


def build(root, log, max_steps=MAX_STEPS, *, expressions=False):
    """With `expressions`, guards and quiet update hooks work on data, which the callbacks stir. They too raise."""

    def place(node):
        """No path leads out of an included chart, but a state of the chart around it does."""
        if node and any(one.included for one in root.walk()):
            return chart["/" + node.path]
        return "/" + node.path if node else ()

    def outline(node, **options):
        data = {"n": 1, "x": 0.5} if expressions else {"tag": 0, "runs": 0}
        top = Chart("random", data, parallel=node.parallel, initial=name(node.initial), **options)
        add_states(node, top)
        return top

    def name(node):
        return node.name if node else ()

    def add_states(node, state):
        for child in node.children:
            if child.included:
                state.include(outline(child), child.name)
                continue
            start = {"default" if child.history else "initial": name(child.initial)}
            shape = {"parallel": child.parallel, "final": child.final, "history": child.history}
            add_states(child, state.state(child.name, **shape, **start))

    def callback(deed):
        return deed and (lambda me: perform(deed, log, stir(me) if expressions else me, place))

    def stir(me):
        log.append(f"{me.data.n} {me.data.x}")
        me.data.n, me.data.x = me.data.n + 1, None if len(log) % 37 == 0 else 0.5
        return me

    def add(node, state):
        for kind, deed in node.hooks.items():
            if expressions and kind == "update" and deed.kind == "nothing":
                state.on_update(f"n = (3 * n + {len(deed.label)}) % 1009; n += 1 // (n % 17)")
                state.on_update("x = (2 - x) * 0.5 / (n % 29); n += 1 // (n % 23)")
            else:
                getattr(state, f"on_{kind}")(callback(deed))
        if node.defer:
            state.defer(node.defer)
        for rule in node.rules:
            guard = (lambda rule=rule: passes(rule, log)) if rule.guard else None
            if expressions and guard:
                guard = f"not x <= 0.1 and 7 / (n % 19) > 0 and (n + {len(node.path)}) % {rule.guard} == 0"
            if rule.handler:
                state.handle(rule.detail, when=guard, priority=rule.priority)(callback(rule.deed))
                continue
            words = {"when": guard, "do": callback(rule.deed), "priority": rule.priority, "events": rule.events}
            words |= {"result": rule.result, "reenter": rule.reenter, "within": place(rule.within) or None}
            if rule.args:
                words["args"] = {"tag": lambda rule=rule: argument(rule, log)}
            if rule.move:
                words[rule.move] = [place(target) for target in rule.targets] or True
            getattr(state, rule.trigger)(*[rule.detail][: rule.trigger in ("on", "after", "every")], **words)

    chart = outline(root, max_steps=max_steps, max_frames=MAX_FRAMES)
    for node in root.walk():
        add(node, chart["/" + node.path])
    return chart


def inputs(seed):
    dice = random.Random(seed)
    calls = dice.choices(["send", "tick", "hold", "release"], [12, 6, 1, 1], k=40)
    return [(call, dice.choice([1, 1, 1, 2, 5] if call == "tick" else EVENTS)) for call in calls]
