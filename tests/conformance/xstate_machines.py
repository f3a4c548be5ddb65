"""Seeded random machines for XState, and the trace that each gives here. `xstate.cjs` gives XState's own."""

import asyncio
import json
import random
import zlib
from pathlib import Path

from fsm_actors import Chart, Machine, World

EVENTS = ["A", "B", "C", "go.left", "go.right"]
RAISED = ["R", "S"]
RECORDED = Path(__file__).with_name("xstate_traces.json")  # for some seeds, the length and checksum of XState's trace


class Node:
    def __init__(self, name, parent, kind):
        self.name, self.parent, self.kind, self.children = name, parent, kind, []
        self.lineage = [*parent.lineage, self] if parent else [self]
        self.words = {}

    def walk(self):
        return [self, *(node for child in self.children for node in child.walk())]


class Generator:
    """With `wild`, it also writes what docs/xstate.md lists under the differences."""

    def __init__(self, seed, version, *, wild=False):
        self.random, self.version, self.wild, self.invokes = random.Random(seed), version, wild, seed % 4 == 0
        self.count = 0
        self.root = self.grow("m", None)
        self.nodes = self.root.walk()
        self.eager = None  # the state that holds all the `always` rules
        for node in self.nodes:
            self.fill(node)
        self.machine = {"id": "m", "context": {"n": 0}, **self.root.words}
        if version == 4:
            self.machine["predictableActionArguments"] = True
        self.script = [self.random.choice([*EVENTS, *EVENTS, 25, 45, 110]) for _ in range(25)]

    def chance(self, share):
        return self.random.random() < share

    def grow(self, name, parent):
        depth = len(parent.lineage) if parent else 0
        nests = self.chance([1, 0.55, 0.3, 0.1, 0][depth]) or (parent.kind == "parallel" and depth < 4)
        parallel = nests and self.chance(0.25) and depth < 3
        node = Node(name, parent, "parallel" if parallel else "compound" if nests else "atomic")
        for _ in range(self.random.randint(2, 3) if nests else 0):
            self.count += 1
            node.children.append(self.grow(f"s{self.count}", node))
        if node.kind == "compound" and self.chance(0.45 if parent else 0.15):
            node.children.append(Node(f"end{self.count}", node, "final"))
        if nests and parent and self.chance(0.3):
            node.children.append(Node(f"past{self.count}", node, "history"))
        if parent and self.chance(0.2):
            node.words["id"] = f"id-{name}"
        return node

    def fill(self, node):
        words, pick = node.words, self.random.choice
        states = [
            child for child in (node.parent if node.kind == "history" else node).children if child.kind != "history"
        ]
        if node.kind in ("parallel", "final", "history"):
            words["type"] = node.kind
        if node.kind == "history":
            words["history"] = pick(["shallow", "deep"])
            if node.parent.kind == "compound" and self.chance(0.4) and (self.version == 5 or self.wild):
                words["target"] = pick(states).name
            return
        if node.kind == "compound":
            words["initial"] = pick([state for state in states if state.kind != "final"]).name
        words["entry"], words["exit"] = self.actions(f"+{node.name}"), [self.note(f"-{node.name}")]
        if node.kind == "final":
            if self.version == 5 and self.chance(0.5):
                words["output"] = node.name
            return
        patterns = [*EVENTS, *RAISED, *["go.*"] * (self.version == 5), *["*"] * self.chance(0.3)]
        words["on"] = {name: self.transitions(node, name) for name in self.random.sample(patterns, pick([0, 1, 2, 3]))}
        if node.parent and self.chance(0.25):
            delays = self.random.sample(["20", "50", "100", "short", "varying"], pick([1, 1, 2]))
            words["after"] = {delay: self.transitions(node, "after") for delay in delays}
        if node.parent and node.children and self.chance(0.6):
            words["onDone"] = self.transitions(node, "done")
        if self.chance(0.1) and self.may_be_eager(node):
            guarded = self.transition(node, "always") | {self.guard_key: self.guard()}
            words["always"] = [
                guarded | {"actions": [*guarded["actions"], *["count"] * (self.version == 4 or self.chance(0.5))]}
            ]
        if self.invokes and node.parent and self.chance(0.25):
            # No two pieces of work end at one moment, nor at that of a timer.
            given = {"ms": 15 + self.random.randrange(1, 999) / 37.3, "fails": self.chance(0.4)}
            words["invoke"] = (
                {"src": {"type": "work", "params": given}} if self.version == 4 else {"src": "work", "input": given}
            )
            words["invoke"] |= {"onDone": self.transitions(node, "result"), "onError": self.transition(node, "error")}
        if node.children:
            words["states"] = {child.name: child.words for child in node.children}

    def may_be_eager(self, node):
        """In version 5, which of the `always` rules of several regions comes first depends on the past."""
        if self.wild or self.version == 4:
            return True
        regions = [above for above in node.lineage[1:] if above.parent.kind == "parallel"]
        if not regions:
            return not any(inner.kind == "parallel" for inner in node.walk())
        self.eager = self.eager or regions[-1]
        return self.eager is regions[-1] and not any(inner.kind == "parallel" for inner in node.walk())

    @property
    def guard_key(self):
        return "cond" if self.version == 4 else "guard"

    def guard(self):
        return {"type": "test", "params": {"every": self.random.choice([2, 3])}}

    def note(self, text):
        """In version 4, the steps of `always` see an empty event, so only some actions tell what theirs holds."""
        reads = self.version == 5 or text.startswith(("result", "error"))
        return {"type": "note", "params": {"text": text, "reads": reads}}

    def actions(self, text):
        actions = [self.note(text), *["count"] * self.chance(0.3)]
        built_in = {}
        if self.chance(0.1) and not text.startswith(("R", "S", "*", "always", "done")):
            built_in = {"type": "xstate.raise", "event": {"type": self.random.choice(RAISED)}}
        elif self.chance(0.03) and self.version == 5:
            built_in = {"type": "xstate.raise", "event": {"type": "A"}, "delay": 35, "id": f"late{text}"}
        if built_in and self.version == 5:
            built_in = {"type": built_in.pop("type"), "params": built_in}
        return [*actions, built_in] if built_in else actions

    def transitions(self, node, name):
        if self.chance(0.05):
            return {}
        guarded = [self.transition(node, name) | {self.guard_key: self.guard()} for _ in range(self.chance(0.35))]
        if guarded and self.version == 4 and self.chance(0.3):
            other = self.random.choice([one for one in self.nodes[1:] if one.kind != "history"])
            guarded[0]["in"] = "#" + other.words.get("id", ".".join(above.name for above in other.lineage))
        return guarded + [self.transition(node, name)] * (not guarded or self.chance(0.6))

    def transition(self, source, name):
        self.count += 1
        words = {"actions": self.actions(f"{name}{self.count}")}
        if self.chance(0.15):
            return words
        near = source.parent.children if source.parent and self.chance(0.7) else self.nodes
        targets = [self.random.choice(near)]
        if targets[0].kind == "parallel" and self.chance(0.5):
            regions = [region for region in targets[0].children if region.children]
            targets = [self.random.choice(region.walk()[1:]) for region in regions[:2]] or targets
        words["target"] = [self.reference(source, target) for target in targets]
        if self.chance(0.25):
            words["internal" if self.version == 4 else "reenter"] = self.chance(0.7)
        recalls = any(target.kind == "history" and target.parent in source.lineage[:-1] for target in targets)
        if recalls and self.version == 5 and not self.wild:
            return {"actions": words["actions"]}
        if len(targets) == 1:
            words["target"] = words["target"][0]
        return words

    def reference(self, source, target):
        names = [node.name for node in target.lineage]
        if source in target.lineage[:-1] and self.chance(0.8):
            return "." + ".".join(names[len(source.lineage) :])
        if source.parent in target.lineage[:-1] and self.chance(0.8):
            return ".".join(names[len(source.lineage) - 1 :])
        start = max(at for at, node in enumerate(target.lineage) if not at or "id" in node.words)
        start = start if self.version == 5 or start == len(names) - 1 or "id" in target.words else 0
        return "#" + ".".join([target.lineage[start].words.get("id", "m"), *names[start + 1 :]])


def checksum(steps):
    return zlib.crc32(json.dumps(steps, sort_keys=True).encode())


class Failure(Exception):
    pass


def bindings(log):
    def note(me, event, params):
        given = [getattr(event, field, None) for field in ("output", "data", "error") if params.get("reads")]
        log.append(":".join([params["text"], *(str(one) for one in given if one is not None)]))

    def count(me):
        me.data.n += 1

    async def work(me, given):
        await me.sleep(given["ms"] / 1000)
        if given["fails"]:
            raise Failure("bad")
        return "good"

    return {
        "note": note,
        "count": count,
        "work": work,
        "test": lambda me, event, params: me.data.n % params["every"] == 0,
        "short": 30,
        "varying": lambda me: 20 + 10 * (me.data.n % 3),
    }


def trace(machine, script, make=Chart.from_dict):
    """The active states, the actions that ran and the count: at the start, and after each event or wait."""
    log, steps = [], []
    chart = make(machine, bindings(log))

    def look(runner, done):
        steps.append({"states": [] if done else sorted(runner.states), "did": log[:], "n": runner.data.n})
        log.clear()
        return done

    async def in_a_world():
        async with World(rate=200, headless=True, timing="exact") as world:
            ref = world.spawn(chart)
            for step in [None, *script]:
                if isinstance(step, str):
                    ref.send_nowait(step)
                await (world.run(ticks=step // 5) if isinstance(step, int) else world.run(ticks=0))
                if look(ref, not ref.alive):
                    break

    if "invoke" in str(machine):
        asyncio.run(in_a_world())
        return steps
    runner = Machine(chart, timing="exact")
    for step in [None, *script]:
        if step is not None:
            runner.tick(step / 1000) if isinstance(step, int) else runner.send(step)
        if look(runner, runner.finished):
            break
    return steps
