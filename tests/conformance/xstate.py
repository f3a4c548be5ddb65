"""Compares the import and the export with the real XState, on seeded random machines. It needs Node.js.

    npm install --prefix FOLDER xstate4@npm:xstate@4 xstate5@npm:xstate@5
    python tests/conformance/xstate.py FOLDER

After each event and each wait, both sides must have the same states and context, and have run the same actions in the
same order. It prints the counts and the first misses, and exits 0 only if there is none.
"""

import argparse
import json
import subprocess
import sys
from collections import Counter
from pathlib import Path

from xstate_machines import RECORDED, Generator, bindings, checksum, trace

from fsm_actors import Chart, FsmError, Livelock
from fsm_actors.chart.handles import model_of
from fsm_actors.describe.diagrams import to_xstate

MOST_SHOWN = 3
CUT = "agreed until regions answered out of order or in conflict"


def in_xstate(folder, cases):
    command = ["node", str(Path(__file__).with_suffix(".cjs")), folder]
    answer = json.loads(
        subprocess.run(command, input=json.dumps(cases), stdout=subprocess.PIPE, text=True, check=True).stdout
    )
    return answer["versions"], answer["traces"]


def imports(version, seeds, wild):
    for seed in seeds:
        made = Generator(seed, version, wild=wild)
        yield (
            {"seed": seed, "version": version, "machine": made.machine, "script": made.script, "wild": wild},
            made.machine,
            None,
        )


def exports(seeds):
    """Charts in our own keys, which follow our own rules, and their exports."""
    for seed in seeds:
        made = Generator(seed, 5)
        ours = as_chart_file(made.root, made) | {"chart": "m", "data": {"n": 0}}
        text, notes = to_xstate.write(model_of(chart_with_names(ours, bindings([]))))
        case = {"seed": seed, "version": 5, "machine": json.loads(text, object_hook=with_params)}
        yield case | ({} if notes else {"script": made.script}), ours, chart_with_names


def as_chart_file(node, made):
    """The states of a random machine, with new rules in our keys."""
    pick, chance = made.random.choice, made.chance

    def rule(name):
        words = {"do": [f"note('{name} in {node.name}')", *["count"] * chance(0.4)]}
        near = node.parent.children if node.parent and node.parent.kind == "compound" and chance(0.93) else None
        if chance(0.85) and (targets := near or (made.nodes[1:] if chance(0.3) else None)):
            target = pick([one for one in targets if one.kind != "history" or not near])
            words |= {"to": "".join(f"/{above.name}" for above in target.lineage[1:]), "reenter": chance(0.2)}
        return words | ({"when": f"test({pick([2, 3])})"} if name == "always" or chance(0.3) else {})

    if node.kind == "history":
        return {"history": node.words["history"]} | (
            {"default": node.words["target"]} if "target" in node.words else {}
        )
    words = {"enter": f"note('+{node.name}')", "exit": f"note('-{node.name}')"}
    if node.kind == "final":
        return words | {"final": True}
    words["on"] = {name: [rule(name) for _ in range(pick([1, 2]))] for name in node.words["on"] if name != "*"}
    words["on"] = dict(sorted(words["on"].items(), key=lambda pair: "*" in pair[0]))
    words["after"] = {f"{delay}ms": rule("after") for delay in node.words.get("after", ()) if delay.isdigit()}
    for theirs, ours in (("onDone", "done"), ("always", "always")):
        if theirs in node.words:
            words[ours] = rule(ours)
    if node.children:
        words["states"] = {child.name: as_chart_file(child, made) for child in node.children}
        words |= {"parallel": True} if node.kind == "parallel" else {"initial": node.words["initial"]}
    return words


def chart_with_names(document, names):
    """Each call in the chart becomes a binding with that very text as its name, which is what the export writes."""
    bound = {"count": names["count"]}

    def visit(value):
        if isinstance(value, dict | list):
            for inner in value.values() if isinstance(value, dict) else value:
                visit(inner)
        elif isinstance(value, str) and value.endswith(")"):
            call = with_params({"type": value})
            bound[value] = lambda me: names[call["type"]](me, None, call["params"])

    visit(document)
    return Chart.from_dict(document, bound)


def with_params(words):
    name, _, given = str(words.get("type")).removesuffix(")").partition("(")
    if not given:
        return words
    return {"type": name, "params": {"text": given.strip("'")} if name == "note" else {"every": int(given)}}


def verdict(case, document, make, theirs):
    if "script" not in case:
        return ("refused by XState", theirs) if theirs else ("accepted, with a note on a difference", None)
    if isinstance(theirs, str):
        loops = "loop" in theirs or "call stack" in theirs
        return ("left out, as XState never comes to rest", None) if loops else ("failed in XState", theirs)
    is_cut = theirs[-1] is None
    if not (theirs := theirs[: len(theirs) - is_cut]):
        return CUT, None
    try:
        ours = trace(document, case["script"][: len(theirs) - 1], make or Chart.from_dict)
    except FsmError as error:
        if make and isinstance(error, Livelock):
            return "left out, as our own chart never comes to rest", None
        return "failed here", str(error)
    for number, (one, other) in enumerate(zip(ours, theirs, strict=False)):
        if one != other:
            return (
                "differed",
                f"at step {number} ({[None, *case['script']][number]}):\n    ours   {one}\n    theirs {other}",
            )
    return CUT if is_cut else "agreed", None


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", help="where npm has installed xstate4 and xstate5")
    parser.add_argument("--machines", type=int, default=300, help="how many for each of the three comparisons")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--wild", action="store_true", help="also write what is known to differ")
    parser.add_argument("--record", action="store_true", help=f"keep XState's results in {RECORDED.name}")
    options = parser.parse_args()
    seeds, misses = range(options.first, options.first + options.machines), 0
    recorded = {}
    runs = {f"import from {version}": imports(version, seeds, options.wild) for version in (4, 5)}
    for title, run in (runs | {"export to 5": exports(seeds)}).items():
        cases, counts, shown, steps = list(run), Counter(), 0, 0
        versions, traces = in_xstate(options.folder, [case for case, _, _ in cases])
        for (case, document, make), theirs in zip(cases, traces, strict=True):
            word, reason = verdict(case, document, make, theirs)
            counts[word] += 1
            if word.startswith("agreed"):
                steps += len(theirs := list(filter(None, theirs)))
                if make is None and len(theirs) > 12:
                    recorded[f"{case['version']}/{case['seed']}"] = [len(theirs), checksum(theirs)]
            if reason and (shown := shown + 1) <= MOST_SHOWN:
                print(f"  seed {case['seed']} {word} {reason}")
        misses += shown
        print(f"{title} ({versions[int(title[-1]) - 4]}), {steps:,} steps alike:")
        print("".join(f"  {number:5} {word}\n" for word, number in counts.most_common()), end="")
    if options.record:
        RECORDED.write_text(json.dumps(recorded).replace("], ", "],\n ") + "\n")
    return bool(misses)


if __name__ == "__main__":
    sys.exit(main())
