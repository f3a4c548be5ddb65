"""Keeps what a release gives for each case that no release has a result for yet. README.md says how to run it."""

import json
import sys
import tempfile
from pathlib import Path

import fsm_actors
from tests.kept import cases


def main(release):
    if Path(fsm_actors.__file__).resolve().is_relative_to(cases.HERE.resolve().parents[1]):
        sys.exit("fsm_actors comes from this checkout: put the package of the release first on PYTHONPATH")
    folder = cases.HERE / release
    folder.mkdir(exist_ok=True)
    kept = folder / "results.json"
    results = cases.read(kept) if kept.exists() else {}
    known = {name for path in cases.HERE.glob("*/results.json") for name in cases.read(path)}
    with tempfile.TemporaryDirectory() as scratch:
        for name in [*cases.RUNS, *cases.FILES]:
            if name not in known:
                if name in cases.FILES:
                    cases.FILES[name][0](folder / name)
                results[name] = cases.result(name, folder, Path(scratch))
    lines = (f"{json.dumps(name)}: {json.dumps(result)}" for name, result in results.items())
    kept.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
