"""Three spatial models from the chart files in `examples/`, beside Mesa: entity-ticks a second.

These are the large cases of the comparison of agent frameworks that JuliaDynamics keeps. `size` is the number of
entities at the start, and the space grows with it.
`python -m benchmarks.space [SEEDS [SHRINK]]` compares the outcomes with Mesa's, at the usual sizes over `SHRINK`.
"""

from __future__ import annotations

import math
import random
import statistics
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.common import Batch, check
from benchmarks.measure import WINDOWS
from fsm_actors import Grid, Plane, World, load

EXAMPLES = Path(__file__).parent.parent / "examples"


class Model(NamedTuple):
    step: Callable[[], object]
    count: Callable[[], int]
    outcome: Callable[[], dict[str, float]]


def _side(size: int, usual_size: int, usual_side: int) -> int:
    return round(usual_side * math.sqrt(size / usual_size))


def _ours(world: World, outcome: Callable[[], dict[str, float]]) -> Model:
    return Model(world.step, lambda: world.stats.actors, outcome)


# Flocking


def _birds(size: int, side: int, seed: int) -> list[dict[str, float]]:
    draw = random.Random(seed).uniform
    angles = [draw(0, math.tau) for _ in range(size)]
    return [{"x": draw(0, side), "y": draw(0, side), "vx": math.cos(one), "vy": math.sin(one)} for one in angles]


def _alignment(velocities: Iterable[tuple[float, float]]) -> dict[str, float]:
    xs, ys = zip(*velocities, strict=True)
    check(all(abs(math.hypot(x, y) - 1) < 1e-9 for x, y in zip(xs, ys, strict=True)), True)
    return {"alignment": math.hypot(statistics.fmean(xs), statistics.fmean(ys))}


def flocking(size: int, seed: int = 0, activation: Any = "ordered") -> Model:
    side, chart = _side(size, 400, 150), load(EXAMPLES / "flocking" / "bird.yaml")
    world = World(1, seed, headless=True, activation=activation, space=Plane(side, side, wrap=True))
    birds = [world.spawn(chart, data=data).data for data in _birds(size, side, seed)]
    return _ours(world, lambda: _alignment((bird.vx, bird.vy) for bird in birds))


def flocking_in_mesa(size: int, seed: int = 0) -> Model:
    import mesa
    import numpy as np
    from mesa.experimental.continuous_space import ContinuousSpace, ContinuousSpaceAgent

    class Bird(ContinuousSpaceAgent):
        def step(self) -> None:
            others, distances = self.get_neighbors_in_radius(radius=15)
            if others:
                offsets = self.space.calculate_difference_vector(self.position, agents=others)
                pull = np.where(distances < 1, 0.015, 0.03) @ offsets
                self.velocity += (pull + 0.05 * np.sum([other.velocity for other in others], axis=0)) / len(others)
                self.velocity /= np.linalg.norm(self.velocity)
            self.position += self.velocity

    side, model = _side(size, 400, 150), mesa.Model(seed=seed)
    space = ContinuousSpace([[0, side], [0, side]], torus=True, random=model.random, n_agents=size)
    for data in _birds(size, side, seed):
        bird = Bird(space, model)
        bird.position, bird.velocity = np.array([data["x"], data["y"]]), np.array([data["vx"], data["vy"]])
    return Model(
        lambda: model.agents.shuffle_do("step"), lambda: size, lambda: _alignment(one.velocity for one in model.agents)
    )


# Segregation


def _tenants(size: int, side: int, seed: int) -> list[dict[str, int]]:
    cells = random.Random(seed).sample(range(side * side), size)
    return [{"x": cell // side, "y": cell % side, "group": number % 2} for number, cell in enumerate(cells)]


def _likeness(size: int, groups: dict[tuple[int, int], int]) -> dict[str, float]:
    check(len(groups), size)
    around = [(i, j) for i in range(-2, 3) for j in range(-2, 3) if i or j]
    alike = [sum(groups.get((x + i, y + j)) == group for i, j in around) for (x, y), group in groups.items()]
    return {"alike neighbours": statistics.fmean(alike), "unhappy": sum(count < 8 for count in alike)}


def segregation(size: int, seed: int = 0, activation: Any = "ordered") -> Model:
    side, chart = _side(size, 8000, 100), load(EXAMPLES / "segregation" / "tenant.yaml")
    world = World(1, seed, headless=True, activation=activation, space=Grid(side, side, capacity=1))
    tenants = [world.spawn(chart, data=data).data for data in _tenants(size, side, seed)]
    return _ours(world, lambda: _likeness(size, {(one.x, one.y): one.group for one in tenants}))


def segregation_in_mesa(size: int, seed: int = 0) -> Model:
    import mesa
    from mesa.discrete_space import CellAgent, OrthogonalMooreGrid

    class Tenant(CellAgent):
        def step(self) -> None:
            if sum(other.group == self.group for other in self.cell.get_neighborhood(radius=2).agents) < 8:
                self.cell = grid.select_random_empty_cell()

    side, model = _side(size, 8000, 100), mesa.Model(seed=seed)
    grid = OrthogonalMooreGrid((side, side), capacity=1, random=model.random)
    for data in _tenants(size, side, seed):
        tenant = Tenant(model)
        tenant.cell, tenant.group = grid[data["x"], data["y"]], data["group"]
    return Model(
        lambda: model.agents.shuffle_do("step"),
        lambda: size,
        lambda: _likeness(size, {one.cell.coordinate: one.group for one in model.agents}),
    )


# Wolves and sheep


def _meadow(size: int, side: int, seed: int) -> tuple[list[list[float]], list[tuple[str, dict[str, Any]]]]:
    """From when each cell has grass, and the animals."""
    draw = random.Random(seed)
    grown = [[float(draw.choice([0, draw.randint(1, 10)])) for _ in range(side)] for _ in range(side)]
    kinds = [("sheep", 5)] * (size * 2 // 3) + [("wolf", 13)] * (size // 3)
    return grown, [
        (kind, {"x": draw.randrange(side), "y": draw.randrange(side), "energy": draw.uniform(1, 2 * meal)})
        for kind, meal in kinds
    ]


def _census(animals: list[tuple[str, float]]) -> dict[str, float]:
    check(all(energy > 0 for _, energy in animals), True)
    return {kind: sum(one == kind for one, _ in animals) for kind in ("sheep", "wolf")}


def wolves(size: int, seed: int = 0, activation: Any = "ordered") -> Model:
    side = _side(size, 1500, 100)
    grown, animals = _meadow(size, side, seed)
    charts = {kind: load(EXAMPLES / "wolves_and_sheep" / f"{kind}.yaml") for kind in ("sheep", "wolf")}
    world = World(1, seed, headless=True, activation=activation, space=Grid(side, side, layers={"grown": grown}))
    for kind, data in animals:
        world.spawn(charts[kind], data=data, stage=int(kind == "wolf"))
    return _ours(world, lambda: _census([(kind, one.data.energy) for kind in charts for one in world.select(kind)]))


def wolves_in_mesa(size: int, seed: int = 0) -> Model:
    """As in Mesa's own example, each patch of grass is an agent that an event regrows."""
    import mesa
    from mesa.discrete_space import CellAgent, FixedAgent, OrthogonalMooreGrid
    from mesa.experimental.devs import ABMSimulator

    class Grass(FixedAgent):
        def __init__(self, cell: Any, wait: int) -> None:
            super().__init__(model)
            self.cell, self.grown = cell, True
            if wait > 1:
                self.cut(wait)

        def cut(self, wait: int) -> None:
            self.grown = False
            simulator.schedule_event_relative(self.regrow, wait - 1)  # it follows the step of its tick

        def regrow(self) -> None:
            self.grown = True

    class Animal(CellAgent):
        def __init__(self, cell: Any, energy: float) -> None:
            super().__init__(model)
            self.cell, self.energy = cell, energy

        def step(self) -> None:
            self.cell = self.cell.neighborhood.select_random_cell()
            self.energy -= 1
            self.eat()
            if self.energy <= 0:
                self.remove()
            elif self.random.random() < self.fertility:
                self.energy /= 2
                type(self)(self.cell, self.energy)

    class Sheep(Animal):
        fertility = 0.4

        def eat(self) -> None:
            grass = next(other for other in self.cell.agents if isinstance(other, Grass))
            if grass.grown:
                self.energy += 5
                grass.cut(10)

    class Wolf(Animal):
        fertility = 0.2

        def eat(self) -> None:
            if prey := [other for other in self.cell.agents if isinstance(other, Sheep)]:
                self.energy += 13
                min(prey, key=lambda sheep: sheep.unique_id).remove()

    class Meadow(mesa.Model):
        def step(self) -> None:
            self.agents_by_type[Sheep].shuffle_do("step")
            self.agents_by_type[Wolf].shuffle_do("step")

    side, model = _side(size, 1500, 100), Meadow(seed=seed)
    grown, animals = _meadow(size, side, seed)
    grid, simulator = OrthogonalMooreGrid((side, side), random=model.random), ABMSimulator()
    simulator.setup(model)
    for kind, data in animals:
        (Sheep if kind == "sheep" else Wolf)(grid[data["x"], data["y"]], data["energy"])
    for cell in grid.all_cells:
        Grass(cell, int(grown[cell.coordinate[0]][cell.coordinate[1]]))
    herds = {"sheep": model.agents_by_type[Sheep], "wolf": model.agents_by_type[Wolf]}
    return Model(
        lambda: simulator.run_for(1),
        lambda: sum(map(len, herds.values())),
        lambda: _census([(kind, one.energy) for kind, herd in herds.items() for one in herd]),
    )


MODELS = {
    "flocking": (flocking, flocking_in_mesa, 400, 100),
    "segregation": (segregation, segregation_in_mesa, 8000, 20),
    "wolves": (wolves, wolves_in_mesa, 1500, 25),
}
"""Our model, Mesa's, their usual size and their steps."""


def _contender(make: Callable[[int], Model], steps: int) -> Callable[[int], Batch]:
    """A step costs more as a model goes on, so a batch is a whole run. Each has a model that was set up for it.

    The runs are all alike, so only the first, which warms up, checks its outcome. That takes as long as a swarm's run.
    """

    def set_up(size: int) -> Batch:
        models = [make(size) for _ in range(WINDOWS)]
        first = models[-1]

        def batch() -> int:
            model, turns = models.pop() if models else make(size), 0
            for _ in range(steps):
                turns += model.count()
                model.step()
            if model is first:
                model.outcome()
            return turns

        return batch

    return set_up


flocking_ours, flocking_mesa, segregation_ours, segregation_mesa, wolves_ours, wolves_mesa = (
    _contender(make, steps) for *makers, _, steps in MODELS.values() for make in makers
)


def compare_outcomes(seeds: int = 10, shrink: int = 1) -> None:
    """Prints the mean and the standard error of each outcome, with random activation on our side."""
    for name, (ours, theirs, size, steps) in MODELS.items():
        runs: list[list[dict[str, float]]] = [[], []]
        for seed in range(seeds):
            pair = ours(size // shrink, seed, "random"), theirs(size // shrink, seed)
            for outcomes, model in zip(runs, pair, strict=True):
                for _ in range(steps):
                    model.step()
                outcomes.append(model.outcome())
        for key in runs[0][0]:
            samples = [[outcome[key] for outcome in outcomes] for outcomes in runs]
            here, there = (f"{statistics.fmean(one):.4g} ± {statistics.stdev(one) / seeds**0.5:.2g}" for one in samples)
            print(f"{name}, {key}: {here} here, {there} in Mesa", flush=True)


if __name__ == "__main__":
    compare_outcomes(*map(int, sys.argv[1:]))
