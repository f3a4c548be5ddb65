"""docs/semantics.md as a slow, literal program over the trees of `charts`. It shares no code with the engine."""

from dataclasses import dataclass, field
from types import SimpleNamespace

from fsm_actors import BUBBLE, IllegalTransition, Livelock, StackOverflow
from tests.engine.charts import (
    MAX_FRAMES,
    MAX_STEPS,
    Rule,
    argument,
    callee,
    holds,
    is_possible,
    passes,
    perform,
    scope_for,
)


@dataclass(eq=False)
class Stay:
    node: object
    frames: list = field(default_factory=list)
    timers: list = field(default_factory=list)  # each is [seconds left, order of arming, rule]
    heard: dict = field(default_factory=dict)
    include: "Stay | None" = None  # that of the included chart which its code is in
    data: object = None  # for an included chart


class Seen:
    """The data of one chart as code sees it: its fields, and by name the data of the charts that it includes."""

    def __init__(self, oracle, data):
        vars(self).update(oracle=oracle, data=data)

    def __getattr__(self, name):
        return getattr(self.data, name) if name in ("tag", "runs") else self.oracle.inner_data(self.data, name)

    def __setattr__(self, name, value):
        setattr(self.data, name, value)


def new_data(tag=0):
    return SimpleNamespace(tag=tag, runs=0, ordinary={})


def outgoing(node, name):
    return name and ".".join([*(include.name for include in node.includes), name])


def incoming(node, name):
    for include in node.includes:
        name = name.removeprefix(f"{include.name}.")
    return name


def matches(pattern, name):
    if pattern == "*":
        return name != "error.execution"
    return pattern == name or (pattern.endswith(".*") and f"{name}.".startswith(pattern[:-1]))


class Oracle:
    def __init__(self, root, log):
        self.root, self.log, self.nodes = root, log, root.walk()
        self.index = {node: i for i, node in enumerate(self.nodes)}
        self.active, self.history, self.sent, self.held, self.broken = {}, {}, set(), set(), set()
        self.raised, self.errors, self.deferred, self.untaken, self.fresh = [], [], [], [], set()
        self.armed = self.unhandled = 0
        self.root_data, self.stay = new_data(), None
        self.living, self.left, self.dropping = [], [], []  # visits of included charts, oldest first
        self.limit = None  # the type of the error, once the present call has reached a limit
        self.moved = self.ending = False
        for node in [root, *self.entered(root, [])]:
            self.enter(node)
        self.settle()

    def conclude(self):
        """The type of the error that leaves the latest call, if any."""
        error = self.limit or (type(self.untaken[0]) if self.untaken else None)
        self.limit, self.untaken = None, []
        return error

    def ordered(self, nodes):
        return sorted(nodes, key=self.index.get)

    @property
    def states(self):
        return [node.path for node in self.ordered(self.active) if not node.states]

    # The user's code, and the `me` that it sees

    def data_in(self, include):
        return include.data if include else self.root_data

    @property
    def data(self):
        return Seen(self, self.data_in(self.stay.include))

    @property
    def host(self):
        return self.data_in(self.stay.include.include)

    def inner_data(self, host, name):
        """That of the code's own visit, or of one whose frame exits, or of the newest, or else the ordinary data."""
        for stay in (self.stay, *reversed(self.dropping), *reversed(self.living)):
            if stay and stay.node.name == name and self.data_in(stay.include) is host:
                return stay.data
        return host.ordinary.setdefault(name, new_data())

    def run(self, stay, deed, *, handler=False, paused=False):
        self.stay, self.node, self.in_handler, self.in_pause, self.wish = stay, stay.node, handler, paused, None
        try:
            return perform(deed, self.log, self) if deed else None
        except Exception as error:
            self.errors.append(error)

    def emit(self, name):
        self.raised.append(("event", outgoing(self.node, name)))

    def goto(self, target, args, move="to"):
        self.ask_for(Rule(self.node, "code", args and args["tag"], move, (target,), args=bool(args)))

    def push(self, target, args):
        self.goto(target, args, "push")

    def pop(self, result):
        self.ask_for(Rule(self.node, "code", move="pop", result=result))

    def ask_for(self, rule):
        if not is_possible(rule):
            raise IllegalTransition
        if self.in_handler:
            self.wish = rule
        elif not self.in_pause:
            self.raised.append(("move", rule, self.active.get(rule.node, "left already")))

    # Choosing

    def scope(self, rule):
        if rule.move != "pop":
            return scope_for(rule.node, rule.targets, rule.reenter, rule.within)
        owners = [rule.node] if rule.trigger == "unwind" else [*rule.node.lineage[-2::-1], rule.node]
        return next((node for node in owners if self.active[node].frames), None)

    def can_move(self, rule):
        if rule.move == "push":
            return rule.args or not all(target in self.active for target in rule.targets)
        return rule.move != "pop" or self.scope(rule) is not None

    def enabled(self, rule):
        seen = self.active[rule.node].heard.get(rule, set()) if rule.trigger == "gather" else self.sent | self.held
        if not seen.issuperset(rule.events) or not self.can_move(rule) or rule in self.broken:
            return False
        try:
            return not rule.guard or passes(rule, self.log)
        except Exception as error:
            self.errors.append(error)
            self.broken.add(rule)
            return False

    def inside_out(self, node):
        return [inner for child in node.states if child in self.active for inner in self.inside_out(child)] + [node]

    def choose(self, rules_of):
        """Returns "taken", "kept" or None."""
        chosen, nodes = [], self.inside_out(self.root) if self.active else []
        for priority in (1, 0, -1):
            for node in nodes:
                if any(node in rule.node.lineage or rule.node in node.lineage for rule, _ in chosen):
                    continue
                for rule in rules_of(node):
                    if rule.priority != priority or not self.enabled(rule):
                        continue
                    if not rule.handler:
                        chosen.append((rule, rule if rule.move else None))
                        break
                    if self.run(self.active[node], rule.deed, handler=True) is not BUBBLE:
                        chosen.append((rule, self.wish if self.wish and self.can_move(self.wish) else None))
                        break
        acting = [(rule, move) for rule, move in chosen if rule.trigger != "defer"]
        left, winners = set(), []
        for rule, move in sorted(acting, key=lambda pair: (-pair[0].priority, self.index[pair[0].node])):
            if left.isdisjoint(leaving := self.leaving(move) if move else ()):
                left.update(leaving)
                winners.append(move or rule)
        self.step(sorted(winners, key=lambda rule: self.index[rule.node]))
        return "taken" if acting else "kept" if chosen else None

    def offer(self, name, inside=None):
        def rules_of(node):
            heard = incoming(node, name)
            rules = [rule for rule in node.rules if rule.trigger == "on" and matches(rule.detail, heard)]
            rules += [Rule(node, "defer")] if node.defer == heard else []
            return rules if inside is None or holds(inside, node) else []

        listening = list(self.active.values())
        outcome = self.choose(rules_of)
        if outcome == "taken" or (outcome is None and inside is None):
            for stay in listening:
                for rule in stay.node.rules:
                    stay.heard.setdefault(rule, set()).add(incoming(stay.node, name))
        if outcome is None and inside is None and name != "error.execution":
            self.unhandled += 1
        return outcome

    # A step

    def tops(self, move):
        """The children of the scope that a move replaces."""
        scope = self.scope(move)
        if (
            not scope.parallel
            or move.within
            or any(target.history and target.parent is scope for target in move.targets)
        ):
            return scope.states
        return [region for region in scope.states if any(region in target.lineage for target in move.targets)]

    def leaving(self, move):
        return [node for top in self.tops(move) for node in top.walk() if node in self.active]

    def entered(self, node, targets, only=None):
        targets = [target for target in targets if holds(node, target)] or ([node.initial] if node.initial else [])
        if targets and targets[0].history and targets[0].parent is node:
            marker, depth = targets[0], len(node.lineage)
            if node in self.history:
                targets = [leaf if marker.history == "deep" else leaf.lineage[depth] for leaf in self.history[node]]
            elif marker.initial or node.initial is not marker:
                targets = [start for start in [marker.initial or node.initial] if start]
            else:
                targets = []
        if node.parallel:
            children = only or node.states
        else:
            children = [child for child in node.states if targets and child in targets[0].lineage] or node.states[:1]
        return [state for child in children for state in [child, *self.entered(child, targets)]]

    def step(self, rules):
        moves = [(rule, self.scope(rule), self.tops(rule), self.leaving(rule)) for rule in rules if rule.move]
        if any(rule.move == "push" and len(self.active[scope].frames) == MAX_FRAMES for rule, scope, _, _ in moves):
            self.limit = self.limit or StackOverflow
            return
        fresh = {}
        for rule in [rule for rule in rules if rule.args]:
            try:
                fresh[callee(rule)] = new_data(rule.detail if rule.trigger == "code" else argument(rule, self.log))
            except Exception as error:
                self.errors.append(error)
                self.broken.add(rule)
                rules.remove(rule)
        moves, sources = [move for move in moves if move[0] in rules], [self.active[rule.node] for rule in rules]
        for rule in rules:
            self.active[rule.node].heard.pop(rule, None)
        fates = {node: (rule, scope) for rule, scope, _, leaving in moves for node in leaving}
        for node, (rule, _) in fates.items():
            if rule.move != "push":
                self.history[node] = [leaf for leaf in node.walk() if leaf in self.active and not leaf.states]
        frames = [
            (scope, [self.active[node] for node in left]) for rule, scope, _, left in moves if rule.move == "push"
        ]
        for node in reversed(self.ordered(fates)):
            rule, scope = fates[node]
            self.leave(node, "pause" if rule.move == "push" else "exit")
            if rule.move == "to" and node.parent is scope and not holds(scope, rule.node):
                self.drop_frames(self.active[scope])
        for scope, frame in frames:
            self.active[scope].frames.append(frame)
        for rule, source in zip(rules, sources, strict=True):
            if not rule.handler:
                self.run(source, rule.deed)
        self.forget_left()
        arrivals = {}
        for rule, scope, tops, _ in moves:
            if rule.move == "pop":
                arrivals |= {stay.node: stay for stay in self.active[scope].frames.pop()}
            else:
                arrivals |= dict.fromkeys(self.entered(scope, rule.targets, tops))
        for node in self.ordered(arrivals):
            self.enter(node, arrivals[node], parent_stayed=node.parent not in arrivals, data=fresh.get(node))
        results = [(outgoing(rule.node, rule.result), scope) for rule, scope, _, _ in moves if rule.result]
        self.raised += [("result", name, self.active[scope]) for name, scope in results]
        self.moved |= bool(moves)

    def leave(self, node, kind):
        if kind == "exit":
            self.drop_frames(self.active[node])
            self.left.append(self.active[node])
        self.run(self.active[node], node.hooks.get(kind))
        del self.active[node]

    def forget_left(self):
        self.living, self.left = [stay for stay in self.living if stay not in self.left], []

    def drop_frames(self, owner):
        while owner.frames:
            frame, outer = owner.frames.pop(), self.dropping
            self.dropping = outer + frame
            for stay in reversed(frame):
                self.drop_frames(stay)
                self.run(stay, stay.node.hooks.get("exit"), paused=True)
            self.dropping, self.left = outer, self.left + frame

    def enter(self, node, paused=None, parent_stayed=True, data=None):
        self.active[node] = stay = paused or Stay(
            node, include=self.active[node.includes[-1]] if node.includes else None
        )
        if node.included and not paused:
            stay.data = data or self.data_in(stay.include).ordinary.setdefault(node.name, new_data())
            self.living.append(stay)
        self.fresh.add(node)
        self.run(stay, node.hooks.get("resume" if paused else "enter"))
        for rule in (
            [] if paused else [rule for kind in ("after", "every") for rule in node.rules if rule.trigger == kind]
        ):
            self.armed += 1
            stay.timers.append([rule.detail, self.armed, rule])
        if node.final and (not paused or parent_stayed):
            for above in node.lineage[-2::-1]:
                if not (above is node.parent or above.parallel) or not self.is_done(above):
                    break
                self.ending |= above is self.root
                if self.having("done")(above):
                    self.raised.append(("done", above))

    def is_done(self, node):
        if node.parallel:
            return all(map(self.is_done, node.states))
        return any(child.final and child in self.active for child in node.states)

    # Settling

    def having(self, *triggers, node=None):
        return lambda at: [
            rule for kind in triggers for rule in at.rules if rule.trigger == kind and node in (None, at)
        ]

    def handle_raised(self, kind, subject, detail=None):
        if kind == "move":
            if self.active.get(subject.node) is detail and self.can_move(subject):
                self.step([subject])
        elif kind == "done":
            if self.is_done(subject):
                self.choose(self.having("done", node=subject))
        elif kind == "error":
            self.untaken += [] if self.offer("error.execution") else [subject]
        else:
            outcome = None
            while kind == "result" and not outcome and self.active.get(detail.node) is detail and detail.frames:
                if not (outcome := self.offer(subject, detail.node)):
                    self.step([Rule(detail.node, "unwind", move="pop")])
                    if self.ending or self.limit:
                        self.unhandled += self.ending
                        return
            if (outcome or self.offer(subject)) == "kept":
                self.deferred.append(subject)

    def queue_errors(self):
        self.raised += [("error", error) for error in self.errors]
        self.errors.clear()

    def settle(self):
        position, steps, earlier = None, 0, len(self.deferred)
        while not (self.ending or self.limit):
            if steps > MAX_STEPS:
                self.limit = Livelock
                break
            self.queue_errors()
            if self.choose(self.having("always", "gather")):
                steps += 1
                continue
            self.queue_errors()
            if self.raised:
                self.handle_raised(*self.raised.pop(0))
                steps += 1
                continue
            if self.moved:
                self.moved, position = False, 0
            if position is None or position >= len(self.deferred):
                break
            if self.offer(self.deferred[position]) == "kept":
                position += 1
                continue
            del self.deferred[position]
            steps += 1
            if position < earlier:
                steps, earlier = 0, earlier - 1
        if self.ending:
            self.finish()
        self.raised, self.errors, self.broken = [], [], set()

    def finish(self):
        for node in reversed(self.ordered(self.active)):
            self.leave(node, "exit")
        self.forget_left()
        self.queue_errors()
        self.untaken += [item[1] for item in self.raised if item[0] == "error"]
        self.unhandled += len(self.deferred) + sum(item[0] in ("event", "result") for item in self.raised)
        self.raised, self.deferred = [], []

    # Input

    def send(self, name):
        self.sent.add(name)
        if self.offer(name) == "kept":
            self.deferred.append(name)
        self.settle()

    def hold(self, name):
        self.held.add(name)

    def release(self, name):
        self.held.discard(name)

    def tick(self, dt):
        def timers():
            return [timer for stay in self.active.values() for timer in stay.timers]

        for timer in timers():
            timer[0] -= dt
        newest = self.armed
        while not self.limit and (due := [timer for timer in timers() if timer[0] <= 0 and timer[1] <= newest]):
            timer = min(due)
            rule = timer[2]
            timer[0] += rule.detail if rule.trigger == "every" else float("inf")
            self.choose(lambda node, rule=rule: [rule] if node is rule.node else [])
            self.settle()
        self.fresh.clear()
        if not self.limit and any(map(self.having("poll"), self.active)):
            self.choose(self.having("poll"))
            self.settle()
        before = len(self.log)
        if not self.limit:
            self.update()
        self.sent.clear()
        if len(self.log) > before:
            self.settle()

    def update(self):
        for node in self.ordered(set(self.active) - self.fresh):
            self.run(self.active[node], node.hooks.get("update"))
        stays = [self.active[node] for node in self.ordered(self.active)]
        for owner in stays:
            stays += [stay for frame in owner.frames for stay in frame]
        for stay in sorted(stays[len(self.active) :], key=lambda stay: self.index[stay.node]):
            self.run(stay, stay.node.hooks.get("paused"), paused=True)
