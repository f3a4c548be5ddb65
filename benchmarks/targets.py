"""What is compared with what, and the ratio that each must reach."""

from __future__ import annotations

from typing import NamedTuple


class Target(NamedTuple):
    """`ours` over the best of `peers` must reach `goal`, if there is one. For bytes, `ours` must stay under it.

    A "rate" is by CPU time, and one of the kind "wall" is by the wall clock.
    """

    workload: str
    unit: str
    size: int
    ours: str
    peers: tuple[str, ...]
    goal: float | None
    kind: str = "rate"


def _charts(workload: str) -> tuple[str, ...]:
    return tuple(f"statecharts.{workload}_{peer}" for peer in ("transitions", "statemachine", "sismic"))


TARGETS = [
    *(
        Target("ordinary", "entity-ticks/s", 10_000, f"ordinary.{chart}_{form}", (f"ordinary.{chart}_mesa",), goal)
        for form, goal in (("file", 1.2), ("callbacks", 0.6))
        for chart in ("sentry", "heater", "ant")
    ),
    Target("flat", "events/s", 400, "statecharts.flat_ours", _charts("flat"), 15),
    Target("flat", "events/s", 400, "statecharts.flat_file", _charts("flat"), 15),
    Target("nested", "events/s", 400, "statecharts.nested_ours", _charts("nested"), 70),
    Target("nested", "events/s", 400, "statecharts.nested_file", _charts("nested"), 70),
    Target("regions", "events/s", 10_000, "statecharts.regions_30", ("statecharts.regions_1",), 0.7),
    Target("ring", "messages/s", 1000, "actors.ring_ours", ("actors.ring_asyncio",), 3),
    Target("ring", "messages/s", 1000, "actors.ring_ours", ("actors.ring_pykka",), None),
    Target("fan", "messages/s", 1000, "actors.fan_ours", ("actors.fan_asyncio",), 0.8),
    Target("fan", "messages/s", 1000, "actors.fan_ours", ("actors.fan_pykka",), 12),
    Target("ask", "round trips/s", 500, "actors.ask_ours", ("actors.ask_asyncio",), 0.7),
    Target("ask", "round trips/s", 500, "actors.ask_ours", ("actors.ask_pykka",), None),
    Target("tick", "entity-ticks/s", 10_000, "simulation.tick_file", ("simulation.tick_mesa",), 1.3),
    Target("tick", "entity-ticks/s", 10_000, "simulation.tick_callbacks", ("simulation.tick_mesa",), 0.7),
    Target("tick", "entity-ticks/s", 10_000, "simulation.tick_random", ("simulation.tick_mesa_shuffled",), 0.7),
    Target("wait", "timers/s", 1000, "simulation.wait_file", ("simulation.wait_simpy",), 0.7),
    Target("wait", "timers/s", 1000, "simulation.wait_callbacks", ("simulation.wait_simpy",), 0.7),
    Target("wait", "timers/s", 1000, "simulation.wait_exact", ("simulation.wait_file",), 1),
    Target("flocking", "entity-ticks/s", 400, "space.flocking_ours", ("space.flocking_mesa",), 3),
    Target("segregation", "entity-ticks/s", 8000, "space.segregation_ours", ("space.segregation_mesa",), 2),
    Target("wolves", "entity-ticks/s", 1500, "space.wolves_ours", ("space.wolves_mesa",), 1),
    Target("flocking", "entity-ticks/s", 400, "swarm_space.flocking_swarm", ("space.flocking_mesa",), 35),
    Target("segregation", "entity-ticks/s", 8000, "swarm_space.segregation_swarm", ("space.segregation_mesa",), 35),
    Target("wolves", "entity-ticks/s", 1500, "swarm_space.wolves_swarm", ("space.wolves_mesa",), 15),
    Target("flocking", "entity-ticks/s", 400, "swarm_space.flocking_compiled", ("space.flocking_mesa",), 165),
    Target("segregation", "entity-ticks/s", 8000, "swarm_space.segregation_compiled", ("space.segregation_mesa",), 70),
    Target("queue", "customers/s", 10_000, "queueing.ours", ("queueing.with_simpy",), 1),
    Target("queue", "jobs/s", 100_000, "queueing.behind_many", ("queueing.behind_few",), 1 / 1.5),
    Target("rollback", "frames/s", 300, "rollback.ours", ("rollback.deep_copies",), 3),
    *(
        Target("durable", "events/s", 1000, f"durable.ours{ours}", (f"durable.by_hand{theirs}",), goal, "wall")
        for ours, theirs, goal in [
            *((variant, variant, 1.5) for variant in ("", "_with_timers", "_with_mail", "_with_keys")),
            ("_beyond_the_cache", "", 1.5),
            ("_with_one_caller", "", None),
        ]
    ),
    Target("spawn", "starts/s", 200, "statecharts.spawn_ours", _charts("spawn"), 25),
    Target("bytes", "bytes", 200, "statecharts.spawn_ours", _charts("spawn"), 1000, "bytes"),
    Target("bytes", "bytes", 200, "statecharts.spawn_large_chart", _charts("spawn"), 1000, "bytes"),
    Target("idle", "entity-ticks/s", 100_000, "simulation.busy_beside_idle", ("simulation.busy_alone",), 1 / 1.2),
    Target("import", "imports/s", 1, "import fsm_actors", ("import asyncio",), 1 / 1.5, "import"),
    Target("import", "imports/s", 1, "from fsm_actors import Chart, World", ("import asyncio",), 1 / 1.5, "import"),
    Target("recording", "ticks/s", 500, "recording.recorded", ("recording.plain",), 1 / 1.15),
    Target("swarm", "entity-ticks/s", 1_000_000, "swarm.ours", ("simulation.tick_mesa",), 30),
    Target("swarm", "entity-ticks/s", 1_000_000, "swarm.ours", ("swarm.plain_numpy",), 1),
    Target("swarm", "entity-ticks/s", 1_000_000, "swarm.ours", ("swarm.tuned_numpy",), 0.2),
    Target("swarm", "entity-ticks/s", 1_000_000, "swarm.ours_shuffled", ("simulation.tick_mesa",), 30),
    Target("swarm", "entity-ticks/s", 1_000_000, "swarm.ours_shuffled", ("swarm.plain_numpy_shuffled",), 1),
    Target("swarm", "entity-ticks/s", 1_000_000, "swarm.ours_shuffled", ("swarm.tuned_numpy_shuffled",), 0.2),
    Target("swarm", "entity-ticks/s", 1_000_000, "swarm.compiled", ("swarm.tuned_numpy",), 0.5),
    Target("swarm", "entity-ticks/s", 1_000_000, "swarm.compiled_shuffled", ("swarm.tuned_numpy_shuffled",), 0.5),
]
