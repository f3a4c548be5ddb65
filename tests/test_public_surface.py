"""Programs are written against these names, signatures and flags, so none may change or go.

After adding one on purpose, run this file to rewrite the list: `python tests/test_public_surface.py`.
"""

import importlib
import inspect
import re
import subprocess
import sys
from pathlib import Path

import pytest
import typer

import fsm_actors
import fsm_actors.limits
from fsm_actors import Grid, Network, Plane
from fsm_actors.api.context import SpawnOptions
from fsm_actors.api.space import LayerView, WorldSpace
from fsm_actors.api.world import ActorContext
from fsm_actors.cli import app
from fsm_actors.describe.explain import Answer, Explanation
from fsm_actors.runtime.core.entity_refs import EntityRef

ROOT = Path(__file__).parent.parent
PINNED = Path(__file__).with_name("public_surface.txt")
MODULES = ["", ".swarm", ".store", ".durable", ".scenario", ".cluster", ".inspector", ".otel", ".testing"]
UNEXPORTED = (Explanation, Answer, WorldSpace, LayerView, EntityRef)  # users get these, but cannot import them
NEVER_MADE = [  # their constructors are internal
    *(cls.__name__ for cls in UNEXPORTED),
    *("State", "Channel", "Listener", "Reply", "Scheduled", "Checkpoint", "Collector", "Neighbour", "Resource"),
    *("Selection", "Recorder", "Diverged", "Scenario", "Sweep", "DurableRef", "Reading", "SetAside"),
]
ATTRIBUTES = {  # which only an instance shows
    "Context": "data mode",
    "Plane": "width height wrap shows",
    "Grid": "width height wrap shows",
    "Network": "links shows",
}
DOCUMENTED = {"Scenario": ["vary"], "Run": ["play"]}  # the rest is internal
UNLISTED = ("self", "make_world")  # the second is for the package's own use
PROTOCOLS = ("__getitem__", "__contains__", "__call__", "__enter__", "__aenter__", "__aiter__", "__len__", "__iter__")


def parameters(function):
    signature = inspect.signature(function)
    bare = [one.replace(annotation=one.empty) for one in signature.parameters.values() if one.name not in UNLISTED]
    return re.sub(r"<[^>]* at 0x\w+>", "...", str(inspect.Signature(bare)))


def members(cls):
    ours = [base for base in cls.__mro__ if base.__module__.startswith("fsm_actors")]
    names = {name for base in ours for name in [*vars(base), *inspect.get_annotations(base)]}
    names.update(ATTRIBUTES.get(cls.__name__, "").split())
    for name in sorted(name for name in names if name[0] != "_" or name in PROTOCOLS):
        if name != "__iter__" or cls.__iter__:
            yield described(cls, name)


def described(cls, name):
    value = getattr(ActorContext if cls is fsm_actors.Context else cls, name, None)  # the class that really runs
    return name + (parameters(value) if inspect.isfunction(value) else "")


def entries(title, value):
    if not inspect.isclass(value):
        yield title + (parameters(value) if inspect.isfunction(value) else "")
        return
    name = value.__name__
    made = inspect.isfunction(value.__init__) and name not in NEVER_MADE and not getattr(value, "_is_protocol", False)
    yield title + (parameters(value.__init__) if made else "")
    listed = [described(value, member) for member in DOCUMENTED[name]] if name in DOCUMENTED else members(value)
    yield from (f"{title}.{member}" for member in listed)


def surface():
    for suffix in MODULES:
        module = importlib.import_module("fsm_actors" + suffix)
        for name in sorted(module.__all__):
            yield from entries(f"{module.__name__}.{name}", getattr(module, name))
    for cls in UNEXPORTED:
        yield from entries(cls.__name__, cls)
    yield f"spawn options: {' '.join(SpawnOptions.__annotations__)}"
    yield f"rule words: {' '.join(fsm_actors.api.chart.RuleWords.__annotations__)}"
    yield from commands("fsm-actors", typer.main.get_command(app))


def commands(words, group):
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from commands(f"{words} {name}", command)
        else:
            yield f"{words} {name} {' '.join('/'.join(option.opts) for option in command.params)}"


def test_the_surface_is_as_pinned():
    assert list(surface()) == PINNED.read_text(encoding="utf-8").splitlines()


@pytest.mark.parametrize("shape", [Plane(), Grid(1, 1), Network([])], ids=repr)
def test_the_attributes_that_a_space_assigns_are_pinned_or_private(shape):
    pinned = {member.partition("(")[0] for member in members(type(shape))}
    assert {name for name in dir(shape) if name[0] != "_"} == pinned


def public_objects():
    """Each public class and function by name, and each method and property of those classes."""
    modules = [importlib.import_module("fsm_actors" + suffix) for suffix in MODULES]
    values = {name: getattr(module, name) for module in modules for name in module.__all__}
    values |= {cls.__name__: cls for cls in UNEXPORTED}
    for name, value in values.items():
        yield name, value
        if inspect.isclass(value):
            for member in DOCUMENTED.get(name) or (member.partition("(")[0] for member in members(value)):
                found = getattr(value, member, None)
                if isinstance(found, property) or inspect.isroutine(found):
                    yield f"{name}.{member}", found


def has_docstring(value):
    """A class needs its own, since a dataclass makes one up and `help` would show a base's."""
    text = value.__doc__ if inspect.isclass(value) else inspect.getdoc(value)
    return bool(text) and text.splitlines()[0].endswith(".")


def test_every_public_name_has_a_docstring_that_opens_with_a_sentence():
    found = dict(public_objects())
    assert {"World.restore", "ActorRef.states", "State.on_enter", "Context.goto", "Swarm.send"} <= found.keys()
    assert [name for name, value in found.items() if not has_docstring(value)] == []


def test_help_finds_the_docstrings_of_me_inside_a_hook():
    seen = []
    chart = fsm_actors.Chart("c")
    chart.on_enter(lambda me: seen.append(me))
    fsm_actors.Machine(chart)
    fsm_actors.World(headless=True).spawn(chart)
    methods = [name for name, value in vars(fsm_actors.Context).items() if name[0] != "_" and callable(value)]
    assert len(seen) == 2
    for me in seen:
        for name in methods:
            assert inspect.getdoc(getattr(me, name)) == inspect.getdoc(getattr(fsm_actors.Context, name)), name


def test_the_reference_has_every_public_name_and_argument():
    reference = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    words = set(re.findall(r"\w+", " ".join(re.findall(r"`([^`]+)`", reference.replace("```", "")))))
    missing = set()
    for line in surface():
        if line.startswith("fsm_actors.") or "." in line.partition("(")[0]:
            name, _, arguments = line.partition("(")
            name = name.rpartition(".")[2]
            if name not in PROTOCOLS and name != "ChartError":  # whose arguments are pinned, but not meant for users
                missing |= {name, *re.findall(r"(?:^|, )\**(\w+)", arguments)} - words
        elif line.startswith(("spawn options", "rule words")):
            missing |= set(line.partition(": ")[2].split()) - words
    assert missing == set()


def test_every_limit_is_stated():
    page = (ROOT / "docs" / "limits.md").read_text(encoding="utf-8")
    for name, value in vars(fsm_actors.limits).items():
        if name.isupper():
            sizes = [f"{value / 1024**power:g} {unit}" for power, unit in enumerate(["KiB", "MiB", "GiB"], 1)]
            spellings = [f"{value:,}", f"{value:g}", *sizes]
            row = next(line for line in page.splitlines() if f"`{name}`" in line)
            assert any(f" {spelling} " in row for spelling in spellings), row


def run_python(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, cwd=ROOT)


def test_a_headless_run_loads_no_other_package():
    done = run_python(
        "import sys; before = set(sys.modules)\n"
        "from fsm_actors import Chart, World\n"
        "chart = Chart('c'); chart.state('a').after(1, to='a')\n"
        "world = World(headless=True); world.spawn(chart); world.step(600)\n"
        "print(*{name.partition('.')[0] for name in set(sys.modules) - before} - sys.stdlib_module_names)"
    )
    assert done.stdout.split() == ["fsm_actors"], done.stderr


@pytest.mark.slow
@pytest.mark.parametrize(
    ("package", "extra", "use"),
    [
        ("numpy", "swarm", "import fsm_actors.swarm"),
        ("opentelemetry", "otel", "import fsm_actors.otel"),
        ("starlette", "inspect", "main(['inspect', SCENARIO])"),
        ("distributed", "cluster", "main(['sweep', SCENARIO, '--seeds', '2'])"),
        ("pygraphviz", "draw", "main(['draw', 'examples/skirmish/soldier.yaml', '--format', 'svg'])"),
        ("matplotlib", "plot", "main(['run', SCENARIO, '--plot', 'never-written.png'])"),
    ],
)
def test_a_missing_extra_gives_the_install_command(package, extra, use):
    done = run_python(
        f"import sys; sys.modules[{package!r}] = None\n"
        "from fsm_actors.cli import app as main\n"
        "SCENARIO = 'examples/skirmish/scenario.yaml'\n"
        f"try: {use}\nexcept ImportError as error: sys.exit(str(error))"
    )
    assert done.returncode != 0
    assert f"pip install 'fsm-actors[{extra}]'" in done.stderr
    assert "Traceback" not in done.stderr


if __name__ == "__main__":
    PINNED.write_text("\n".join(surface()) + "\n", encoding="utf-8")
