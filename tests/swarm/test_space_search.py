"""The search of columns against a look at every pair, by the arithmetic that actors use."""

import random
from math import inf

import numpy as np
import pytest

from fsm_actors import Grid, Network, Plane
from fsm_actors.swarm.space import geometry, search
from fsm_actors.swarm.space.links import links_of
from fsm_actors.swarm.space.scene import Scene

RING = [(node, (node + 1) % 12) for node in range(12)]
SHAPES = {
    "endless plane": Plane(),
    "strip": Plane(10),
    "plane": Plane(10, 7.5),
    "torus": Plane(10, 7.5, wrap=True),
    "odd torus": Plane(0.3, 100, wrap=True),
    "grid": Grid(9, 7),
    "wrapped grid": Grid(8, 7, wrap=True),
    "line": Grid(1, 20, wrap=True),
    "vast grid": Grid(10**12, 10**12),
    "vast wrapped grid": Grid(10**12, 5, wrap=True),
    "one to a cell": Grid(9, 7, capacity=1),
    "one to a wrapped cell": Grid(8, 7, wrap=True, capacity=1),
    "network": Network([*RING, (0, 6), (3, 3), (20, 21)], nodes=[30]),
}
RADII = [0, 1e-9, 0.5, 1, 2, 2.5, 3, 3.75, 5, 40, 1e200, inf]


class Crowd:
    def __init__(self, shape, places):
        self.places = columns(shape, places)


def columns(shape, places):
    if isinstance(shape, Network):
        return (links_of(shape).numbers(np.array(places)),)
    return tuple(np.array(places).T.copy())


def scatter(shape, rng, style, count):
    if isinstance(shape, Network):
        return [3 if style == "one spot" else rng.choice(list(shape.links)) for _ in range(count)]
    draw = {
        "even": lambda: rng.uniform(-2, 12),
        "on lines": lambda: rng.randint(-4, 24) / 2,
        "one spot": lambda: 7.0,
        "with strays": lambda: rng.choice([rng.uniform(0, 5)] * 6 + [1e11 + rng.random(), -1e-17, -1e14]),
    }[style]
    whole = round if isinstance(shape, Grid) else float
    places = [shape.constrain((whole(draw()), whole(draw()))) for _ in range(count)]
    return list(dict.fromkeys(places)) if shape.capacity else places


def cases(shape):
    rng = random.Random(1)
    for style in ("even", "on lines", "one spot", "with strays"):
        places = scatter(shape, rng, style, 45)
        whole = Scene(shape, [Crowd(shape, places)])
        for radius in [*RADII, [rng.choice(RADII) for _ in places]]:
            members = sorted(rng.sample(range(len(places)), rng.choice([len(places), len(places) * 2 // 3])))
            has_moved = rng.random() < 0.5
            origins = [scatter(shape, rng, "on lines", 1)[0] if has_moved else place for place in places]
            radii = radius if isinstance(radius, list) else [radius] * len(places)
            expected = [
                [
                    (other, *way)
                    for other in members
                    if other != one and (way := shape.offset(at, places[other]))[2] <= far and way[2] < inf
                ]
                for one, (at, far) in enumerate(zip(origins, radii, strict=True))
            ]
            everyone = np.arange(len(places))
            given = np.array(radius, float) if isinstance(radius, list) else float(radius)
            askers = search.Askers(everyone, columns(shape, origins), everyone, given)
            yield whole if len(members) == len(places) else whole.only(np.array(members, int)), askers, expected


def listed(parts, size):
    found = [[] for _ in range(size)]
    for pairs in parts:
        measures = [pairs.measure(name) for name in ("dx", "dy", "distance")]
        for item, asker in enumerate(pairs.askers):
            way = (None if values is None else values[item] for values in measures)
            found[asker].append((pairs.scene.ranks[pairs.others[item]], *way))
    return found


@pytest.mark.slow
@pytest.mark.parametrize("name", SHAPES)
def test_a_search_finds_what_a_look_at_every_pair_finds(name, monkeypatch):
    monkeypatch.setattr(search, "_CROWDED", 8)
    total = 0
    for number, (scene, askers, expected) in enumerate(cases(SHAPES[name])):
        parts = [pairs.in_order() for pairs in search.search(scene, askers, most=[300, 10**6][number % 2])]
        assert listed(parts, len(expected)) == expected, askers.radius
        closest = [[min(rows, key=lambda row: (row[3], row[0]))] if rows else [] for rows in expected]
        assert listed([search.nearest(scene, askers)], len(expected)) == closest, askers.radius
        total += sum(map(len, expected))
    assert total > 5000


@pytest.mark.parametrize("name", [name for name in SHAPES if name != "network"])
def test_columns_are_fitted_as_single_places_are(name):
    shape, values = SHAPES[name], [0, -1, 7, 10, 8, 9, -25, 10**13]
    for given in (values, [float(one) for one in values], *[[-1e-20, 7.5, 0.3, 10.25]] * isinstance(shape, Plane)):
        x, y = geometry.fitted(shape, (np.array(given), np.array(given[::-1])), pytest.fail)
        assert list(zip(x, y, strict=True)) == [
            shape.constrain(place) for place in zip(given, given[::-1], strict=True)
        ]


@pytest.mark.parametrize("shape", [Plane(), Plane(50, 50, wrap=True), Grid(50, 50), Network(RING)])
def test_a_dense_crowd_comes_in_small_parts(shape):
    everyone, crowd = (
        np.arange(1500),
        Crowd(shape, [3 if isinstance(shape, Network) else shape.constrain((3, 3))] * 1500),
    )
    sizes = [
        len(pairs.others)
        for pairs in search.search(Scene(shape, [crowd]), search.Askers(everyone, crowd.places, everyone, 1.0))
    ]
    assert (sum(sizes), max(sizes) <= search.FEW) == (1500 * 1499, True)


@pytest.fixture
def candidates(monkeypatch):
    counts, expanded = [], search.expanded
    monkeypatch.setattr(search, "expanded", lambda *runs: counts.append(runs[1].sum()) or expanded(*runs))
    return counts


@pytest.mark.parametrize("size", [2_000, 20_000])
@pytest.mark.parametrize("layout", ["even", "a stray", "one sees far", "in a vast plane"])
def test_the_work_for_each_entity_does_not_grow_with_the_crowd(size, layout, candidates):
    side, everyone, radii = (size / 4) ** 0.5, np.arange(size), np.ones(size)
    x, y = np.random.default_rng(0).uniform(0, side, (2, size))
    shape = {"even": Plane(side, side, wrap=True), "in a vast plane": Plane(1e7, 1e7, wrap=True)}.get(layout, Plane())
    x[0], radii[1] = 1e14 if layout == "a stray" else x[0], inf if layout == "one sees far" else 1
    scene = Scene(shape, [Crowd(shape, np.stack([x, y], 1))])
    for _ in search.search(scene, search.Askers(everyone, (x, y), everyone, radii)):
        pass
    assert sum(candidates) < 30 * size
    candidates.clear()
    assert len(search.nearest(scene, search.Askers(everyone, (x, y), everyone, inf)).others) == size
    assert sum(candidates) < 40 * size


def test_the_nearest_of_many_on_one_spot_takes_no_look_at_every_pair(candidates):
    everyone, crowd = np.arange(50_000), Crowd(Plane(), [(1.0, 1.0)] * 50_000)
    pairs = search.nearest(Scene(Plane(), [crowd]), search.Askers(everyone, crowd.places, everyone, inf))
    assert pairs.others.tolist() == [1] + [0] * 49_999
    assert sum(candidates) < 200_000
