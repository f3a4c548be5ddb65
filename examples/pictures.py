"""Draws the manual's pictures: runs of the spatial examples, and diagrams of charts that the manual shows.

pip install '.[draw,plot]' networkx
python examples/pictures.py FOLDER [NAME ...]
"""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

import networkx
from matplotlib.figure import Figure

from fsm_actors.scenario import Run, load_scenario

RED, BLUE, GREY, GOLD = "#d1495b", "#2b6cb0", "#a0a7b0", "#e0a030"


def start(name, *sets):
    return Run(load_scenario(Path(__file__).parent / name / "scenario.yaml").vary(sets=sets)).world


def columns(actors, *fields):
    return [[getattr(actor.data, field) for actor in actors] for field in fields]


def frame(axes, title, width, height):
    axes.set(title=title, xlim=(-0.5, width), ylim=(-0.5, height), xticks=[], yticks=[], aspect="equal")


def plot(axes, world, ticks, colours, look):
    """Runs `world`, lets `look` see each tick, and plots how many are in each state."""
    counts = [world.counts()]
    for _ in range(ticks):
        world.step()
        counts.append(world.counts())
        look()
    for state, colour in colours.items():
        axes.plot([count[state] for count in counts], color=colour, label=state)
    axes.set(xlabel="tick", ylim=0)
    axes.legend(loc="upper right", fontsize="small")


def flocking(*panels):
    world = start("flocking")
    for axes, ticks in zip(panels, (0, 100), strict=True):
        world.step(ticks)
        axes.quiver(*columns(world.actors, "x", "y", "vx", "vy"), color=BLUE, scale=25, width=0.006)
        frame(axes, f"tick {world.tick}", 100, 100)


def segregation(*panels):
    world = start("segregation")
    for axes, ticks in zip(panels, (0, 20), strict=True):
        world.step(ticks)
        x, y, groups = columns(world.actors, "x", "y", "group")
        axes.scatter(x, y, c=[(RED, BLUE)[group] for group in groups], marker="s", s=13, linewidths=0)
        frame(axes, f"tick {world.tick}", 49.5, 49.5)


def wolves_and_sheep(left, right):
    def look():
        if world.tick == 55:
            grass = [
                [time <= world.now for time in row] for row in zip(*world.space.layers["grown"].table(), strict=True)
            ]
            left.pcolormesh(range(50), range(50), grass, cmap="Greens", vmin=0, vmax=4)
            for chart, colour in (("sheep", BLUE), ("wolf", RED)):
                left.scatter(*columns(world.select(chart), "x", "y"), c=colour, s=6, linewidths=0)
            frame(left, "tick 55", 49.5, 49.5)

    world = start("wolves_and_sheep")
    plot(right, world, 150, {"grazing": BLUE, "hunting": RED}, look)


def virus(left, right):
    def look():
        if world.tick == 30:
            graph = networkx.Graph(world.space.shape.links)
            states = {one.data.node: one.states[0] for one in world.actors}
            shades = [colours[states[node]] for node in graph]
            layout = networkx.spring_layout(graph, seed=1, iterations=300)
            networkx.draw(graph, layout, left, node_color=shades, node_size=14, edge_color="#d0d0d0")
            left.set(title="tick 30")

    world, colours = start("virus"), {"susceptible": BLUE, "infected": RED, "resistant": GREY}
    plot(right, world, 150, colours, look)


def stealth(*panels):
    colours = {"patrolling": GREY, "searching": GOLD, "chasing": RED, "sneaking": BLUE, "running": "black"}
    for axes, pace in zip(panels, (1, 4), strict=True):
        world, marks = start("stealth", f"pace={pace}"), []
        thief = world["thief"]
        while thief.alive:
            marks += [(one.data.x, one.data.y, one.states[0]) for one in world.actors]
            world.step()
        for state, colour in colours.items():
            spots = [mark for mark in marks if mark[2] == state]
            axes.scatter([spot[0] for spot in spots], [spot[1] for spot in spots], c=colour, s=5, label=state)
        frame(axes, f"pace {pace}: {thief.outcome} after {world.now:.0f} s", 60, 30)
    panels[0].figure.legend(*panels[1].get_legend_handles_labels(), loc="lower center", ncols=5, markerscale=3)


def guards(left, right):
    world, marks = start("guards"), []
    while world.now < 45:
        west, east = world["west"], world["east"]
        marks += [(one.data.go_to.why, one.data.x, one.data.y, world.now, one is west) for one in (west, east)]
        world.step()
    for level, (why, colour) in enumerate({"patrol": GREY, "search": GOLD, "cover": RED}.items()):
        spots = [mark[1:] for mark in marks if mark[0] == why]
        left.scatter([spot[0] for spot in spots], [spot[1] for spot in spots], c=colour, s=5)
        times = [now for _, _, now, is_west in spots if is_west]
        right.scatter(times, [level] * len(times), c=colour, marker="s", s=20)
    frame(left, "the tracks of two guards", 40, 20)
    right.set(title="the western guard's walks", xlabel="seconds", ylim=(-0.5, 2.5))
    right.set_yticks(range(3), ["patrol", "search", "cover"])


PICTURES = {draw.__name__: draw for draw in (flocking, segregation, wolves_and_sheep, virus, stealth, guards)}
DIAGRAMS = {"scope": "semantics.md", "history": "semantics.md", "stack": "semantics.md", "sentry": "guide-game.md"}


def diagram(name, out):
    """Draws the chart file that a page prints, so that the picture cannot differ from the example."""
    page = (Path(__file__).parents[1] / "docs" / DIAGRAMS[name]).read_text(encoding="utf-8")
    with tempfile.TemporaryDirectory() as folder:
        chart = Path(folder, f"{name}.yaml")
        chart.write_text(re.search(rf'(?s)title="{chart.name}"\n(.*?)```', page)[1], encoding="utf-8")
        subprocess.run([sys.executable, "-m", "fsm_actors", "draw", chart, "--out", out], check=True)


def main(folder, *names):
    for name in names or [*PICTURES, *DIAGRAMS]:
        if name in DIAGRAMS:
            diagram(name, Path(folder, f"{name}.svg"))
            continue
        figure = Figure(figsize=(7, 2.6 if name in ("stealth", "guards") else 3.3), dpi=90, layout="constrained")
        PICTURES[name](*figure.subplots(1, 2))
        figure.savefig(Path(folder, f"{name}.png"))


if __name__ == "__main__":
    main(*sys.argv[1:] or sys.exit(__doc__))
