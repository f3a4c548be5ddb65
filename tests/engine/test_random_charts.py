"""Properties that hold for every chart."""

import copy
import json
from collections import Counter
from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fsm_actors import Chart, IllegalTransition, Livelock, Machine, Observer, StackOverflow, World
from fsm_actors.engine.compile import codegen
from tests.effort import scaled
from tests.engine.charts import MAX_FRAMES, MAX_STEPS, Planned, Rule, build, grow, grow_called, grow_polled, inputs
from tests.engine.oracle import Oracle

FAILURES = (Planned, IllegalTransition, Livelock, StackOverflow)
CHARTS = scaled(20)


def for_random_charts(test):
    return settings(max_examples=CHARTS, derandomize=True, database=None, deadline=None)(
        given(seed=st.integers(0, 2**32))(test)
    )


class Steps(Observer):
    def __init__(self):
        self.steps = []

    def on_step(self, step):
        self.steps.append(step)


def attempt(function, *arguments, **options):
    """The result and the type of the error."""
    try:
        return function(*arguments, **options), None
    except FAILURES as error:
        return None, type(error)


def history(tree, calls, observer=None):
    log = []
    machine, error = attempt(Machine, build(tree, log), observer=observer)
    yield log, error
    for call, argument in calls if machine else ():
        outcome = attempt(getattr(machine, call), argument)
        yield log, outcome, machine.states, machine.stacks, machine.unhandled, machine.outcome


def assert_legal(tree, paths):
    nodes = {node.path: node for node in tree.walk()}
    leaves = [nodes[path] for path in paths]
    assert leaves == [node for node in nodes.values() if node in leaves and not node.children and not node.history]
    active = {above for leaf in leaves for above in leaf.lineage}
    for node in active - set(leaves):
        assert len(active.intersection(node.children)) == (len(node.states) if node.parallel else 1)
    return {node.path for node in active}


@for_random_charts
def test_configurations_are_legal_and_hooks_come_in_pairs(seed):
    tree, log, ear = grow(seed, marks=True), [], Steps()
    chart = build(tree, log)
    chart.handle("end", priority=9)(lambda me: me.stop())
    machine, _ = attempt(Machine, chart, observer=ear if seed % 2 else None)
    if machine is None:
        return
    active, paused = set(), Counter()
    for call, argument in [*inputs(seed), ("send", "end")]:
        attempt(getattr(machine, call), argument)
        for kind, path in (line.split(" ")[:2] for line in log):
            if kind in ("enter", "resume"):
                assert path not in active
                active.add(path)
                paused[path] -= kind == "resume"
            elif kind == "pause":
                active.remove(path)
                paused[path] += 1
            elif kind == "exit" and path in active:
                active.remove(path)
            elif kind == "exit":
                paused[path] -= 1
            assert paused[path] >= 0
            assert kind != "update" or path in active
            assert kind != "paused" or paused[path]
        log.clear()
        assert active == assert_legal(tree, machine.states)
    assert machine.finished and not active and not +paused
    for step in ear.steps:
        assert_legal(tree, step.states)


@for_random_charts
def test_generated_code_equals_the_general_path(seed):
    tree, calls = grow(seed), inputs(seed)
    for generated, general in zip(history(tree, calls), history(tree, calls, Steps()), strict=True):
        assert generated == general


@pytest.mark.slow
@for_random_charts
def test_rules_that_leaves_share_equal_those_written_into_each(seed):
    tree, calls = grow(seed), inputs(seed)
    written = list(map(str, history(tree, calls)))
    with patch.object(codegen, "_MOST_INHERITED", 0):
        assert list(map(str, history(tree, calls))) == written


def compare_with_the_oracle(seed, grow=grow):
    """Counts the calls that were compared on a running machine, all together and by the error that left them."""
    tree, log, expected, compared = grow(seed), [], [], Counter()
    for _ in range(2):
        machine, error = attempt(Machine, build(tree, log))
        oracle = Oracle(tree, expected)
        assert (log, error) == (expected, oracle.conclude()), seed
        if machine:
            break
        tree.rules.append(Rule(tree, "on", "error.*"))  # takes the error that kept the machine from starting
    for call, argument in inputs(seed) if machine else ():
        assert (machine.states, machine.unhandled) == (oracle.states, oracle.unhandled), seed
        running = not machine.finished
        _, error = attempt(getattr(machine, call), argument)
        getattr(oracle, call)(argument)
        assert (log, error) == (expected, oracle.conclude()), seed
        compared.update(["calls", error] if running else [])
        oracle.stay = None
        for name in (node.name for node in tree.walk() if node.included and not node.includes):
            shown, right = getattr(machine.data, name), oracle.inner_data(oracle.root_data, name)
            assert (shown.tag, shown.runs) == (right.tag, right.runs), seed
        tags = Counter(stay.node for stay in oracle.living if stay.data.tag)
        compared.update(["several visits with args"] if max(tags.values(), default=0) > 1 else [])
    assert not machine or (machine.states, machine.unhandled) == (oracle.states, oracle.unhandled), seed
    return compared


def test_a_machine_equals_the_rules_read_literally():
    seeds = [*range(2 * CHARTS), 1298]  # the last has two results in one step, the first from a handler
    compared = sum(map(compare_with_the_oracle, seeds), Counter())
    # The rest are calls on a machine that has finished, or that reaches a limit as it starts.
    assert compared["calls"] >= 0.85 * sum(len(inputs(seed)) for seed in seeds)
    assert all(compared[error] >= len(seeds) / 20 for error in FAILURES), compared


def test_a_machine_with_busy_turns_equals_the_rules_read_literally():
    compared = sum((compare_with_the_oracle(seed, grow_polled) for seed in range(CHARTS)), Counter())
    assert compared["calls"] >= 0.8 * 40 * CHARTS


def test_sub_behaviours_equal_the_rules_read_literally():
    compared = sum((compare_with_the_oracle(seed, grow_called) for seed in range(CHARTS)), Counter())
    assert compared["calls"] >= 0.7 * 40 * CHARTS and compared["several visits with args"] >= CHARTS / 2, compared


def test_sub_behaviours_go_on_alike_in_a_copy_and_after_a_restore():
    for seed in range(CHARTS // 3):
        log = []
        chart = build(grow_called(seed), log)
        machine, _ = attempt(Machine, chart)
        for call, argument in inputs(seed)[:25] if machine else ():
            restored = Machine.restore(chart, json.loads(json.dumps(machine.snapshot())))
            results, before = [], list(log)
            for each in (machine, copy.deepcopy(machine), restored):
                log[:] = before
                results.append((attempt(getattr(each, call), argument), list(log), each.snapshot()))
            assert results[0] == results[1] == results[2], seed


@for_random_charts
def test_an_included_chart_does_what_it_does_alone(seed):
    tree, log, inner_log = grow(seed), [], []
    if tree.parallel or any(child.final for child in tree.children):
        return  # alone it could finish; included it would only be done
    for rule in tree.rules:
        rule.reenter = False
    outer = Chart("outer", parallel=True, max_steps=MAX_STEPS, max_frames=MAX_FRAMES)
    outer.state("other")
    outer.include(build(tree, inner_log), "part")
    (alone, error), (whole, outer_error) = attempt(Machine, build(tree, log)), attempt(Machine, outer)
    assert (log, error) == (inner_log, outer_error)
    for call, argument in inputs(seed) if alone else ():
        addressed = f"part.{argument}" if call != "tick" and seed % 2 else argument
        assert attempt(getattr(alone, call), argument) == attempt(getattr(whole, call), addressed)
        assert (log, [f"part/{path}" for path in alone.states]) == (inner_log, whole.states[1:])


@for_random_charts
def test_an_actor_equals_a_machine(seed):
    assert_actor_equals_machine(grow(seed), seed)


@pytest.mark.slow
@for_random_charts
def test_the_generated_turn_loop_equals_the_general_ticks_of_a_machine(seed):
    for variant in (seed, seed + 1):
        assert_actor_equals_machine(grow_polled(variant), variant, Steps())  # with an observer, nothing is in line


@for_random_charts
def test_an_observer_hears_the_same_steps_from_an_actor_as_from_a_machine(seed):
    ears = Steps(), Steps()
    if assert_actor_equals_machine(grow_polled(seed), seed, *ears):
        heard = [[(step.tick, step.exited, step.entered, step.states) for step in ear.steps] for ear in ears]
        assert heard[0] == heard[1]


def assert_actor_equals_machine(tree, seed, ear=None, actor_ear=None):
    """Returns whether the chart could start."""
    log, actor_log = [], []
    machine, _ = attempt(Machine, build(tree, log), observer=ear)
    if machine is None:
        return False
    world = World(rate=1, headless=True)
    if actor_ear:
        world.observe(actor_ear)
    actor = world.spawn(build(tree, actor_log), on_error="resume")
    for call, argument in inputs(seed):
        if call == "tick":
            for _ in range(argument):
                attempt(machine.tick, 1.0)
            world.step(argument)
        else:
            attempt(getattr(machine, call), argument)
            getattr(actor, "send_nowait" if call == "send" else call)(argument)
            world.settle()
        assert actor_log == log
        assert (actor.states, actor.stacks, actor.outcome) == (machine.states, machine.stacks, machine.outcome)
        if machine.finished:
            break
    return True


@for_random_charts
def test_a_copy_goes_on_as_its_original_would_and_leaves_that_alone(seed):
    tree, calls, log = grow(seed), inputs(seed), []
    machine, _ = attempt(Machine, build(tree, log))
    for call, argument in calls if machine else ():
        results = []
        for each in (twin := copy.deepcopy(machine), machine):
            log.clear()
            results.append((attempt(getattr(each, call), argument), list(log), each.states, each.stacks, each.data))
        assert results[0] == results[1]
        machine = twin
