"""The models of `benchmarks.space` as swarms, from the same chart files and the same starts.

`python -m benchmarks.swarm_space` measures how the cost of a bird grows with the flock, and the memory of a million.
`python -m benchmarks.swarm_space compiled` does that for a compiled swarm.
`python -m benchmarks.swarm_space outcomes [SEEDS [SHRINK]]` compares the outcomes with those of random activation.
"""

from __future__ import annotations

import math
import resource
import sys
import time
from functools import partial
from typing import Any

import numpy as np

from benchmarks.space import (
    EXAMPLES,
    MODELS,
    Model,
    _alignment,
    _birds,
    _census,
    _contender,
    _likeness,
    _meadow,
    _side,
    _tenants,
)
from fsm_actors import Grid, Plane, World, load
from fsm_actors.swarm import Swarm


def _attached(world: World, file: str, rows: list[dict[str, Any]], stage: int = 0, **options: Any) -> Swarm:
    data = {name: [row[name] for row in rows] for name in rows[0]}
    swarm = Swarm(load(EXAMPLES / file), len(rows), data, world.random.getrandbits(63), **options)
    swarm.attach(world, swarm.chart.name, stage=stage)
    return swarm


def flocking(size: int, seed: int = 0, compiled: bool = False) -> Model:
    side = _side(size, 400, 150)
    world = World(1, seed, headless=True, space=Plane(side, side, wrap=True))
    birds = _attached(world, "flocking/bird.yaml", _birds(size, side, seed), compiled=compiled).data
    return Model(world.step, lambda: size, lambda: _alignment(zip(birds.vx.tolist(), birds.vy.tolist(), strict=True)))


def segregation(size: int, seed: int = 0, compiled: bool = False) -> Model:
    side = _side(size, 8000, 100)
    world = World(1, seed, headless=True, space=Grid(side, side, capacity=1))
    tenants = _attached(world, "segregation/tenant.yaml", _tenants(size, side, seed), compiled=compiled).data

    def outcome() -> dict[str, float]:
        cells = zip(tenants.x.tolist(), tenants.y.tolist(), strict=True)
        return _likeness(size, dict(zip(cells, tenants.group.tolist(), strict=True)))

    return Model(world.step, lambda: size, outcome)


def wolves(size: int, seed: int = 0) -> Model:
    side = _side(size, 1500, 100)
    grown, animals = _meadow(size, side, seed)
    world, swarms = World(1, seed, headless=True, space=Grid(side, side, layers={"grown": grown})), {}
    for stage, kind in enumerate(("sheep", "wolf")):
        rows = [data for one, data in animals if one == kind]
        swarms[kind] = _attached(world, f"wolves_and_sheep/{kind}.yaml", rows, stage, keep_finished=False)
    return Model(
        world.step,
        lambda: sum(map(len, swarms.values())),
        lambda: _census([(kind, energy) for kind, swarm in swarms.items() for energy in swarm.data.energy.tolist()]),
    )


flocking_swarm, segregation_swarm, wolves_swarm = (
    _contender(make, MODELS[make.__name__][3]) for make in (flocking, segregation, wolves)
)
flocking_compiled, segregation_compiled = (
    _contender(partial(make, compiled=True), MODELS[make.__name__][3]) for make in (flocking, segregation)
)


def measure_growth(largest: int = 1_000_000, steps: int = 3, compiled: bool = False) -> None:
    chart, draw = load(EXAMPLES / "flocking" / "bird.yaml"), np.random.default_rng(0).uniform
    for size in (largest // 1000, largest // 100, largest // 10, largest):
        side, angles = _side(size, 400, 150), draw(0, math.tau, size)
        world = World(1, headless=True, space=Plane(side, side, wrap=True))
        data = {"x": draw(0, side, size), "y": draw(0, side, size), "vx": np.cos(angles), "vy": np.sin(angles)}
        Swarm(chart, size, data, compiled=compiled).attach(world, "birds")
        world.step()
        began = time.process_time()
        world.step(steps)
        cost = (time.process_time() - began) / steps / size
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
        print(f"{size:>9,} birds: {cost * 1e6:.2f} µs for a bird's tick, {peak:.0f} MB at most", flush=True)


def compare_outcomes(seeds: int = 8, shrink: int = 4) -> None:
    """Prints the mean and the standard error of each outcome, early in a run and at its end."""
    for as_swarm in (flocking, segregation, wolves):
        as_actors, _, size, steps = MODELS[as_swarm.__name__]
        samples: dict[str, tuple[list[float], list[float]]] = {}
        for seed in range(seeds):
            for side, model in enumerate([as_swarm(size // shrink, seed), as_actors(size // shrink, seed, "random")]):
                for step in range(1, steps + 1):
                    model.step()
                    for key, value in model.outcome().items() if step in (steps // 10, steps) else ():
                        samples.setdefault(f"{key} at step {step}", ([], []))[side].append(value)
        for key, sides in samples.items():
            ours, theirs = (f"{np.mean(one):.4g} ± {np.std(one, ddof=1) / seeds**0.5:.2g}" for one in sides)
            print(f"{as_swarm.__name__}, {key}: {ours} as a swarm, {theirs} with random activation", flush=True)


if __name__ == "__main__":
    if sys.argv[1:2] == ["outcomes"]:
        compare_outcomes(*map(int, sys.argv[2:]))
    elif sys.argv[1:2] == ["compiled"]:
        measure_growth(*map(int, sys.argv[2:]), compiled=True)
    else:
        measure_growth(*map(int, sys.argv[1:]))
