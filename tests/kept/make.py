"""Keeps what a release gives for each case that it has no result for yet. README.md says how to run it."""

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
    for name, (write, _) in cases.FILES.items():
        if write and not (folder / name).exists():
            write(folder / name)
    with tempfile.TemporaryDirectory() as scratch:
        for name in [*cases.RUNS, *(name for name in cases.FILES if (folder / name).exists())]:
            if name not in results:
                results[name] = cases.result(name, folder, Path(scratch))
    lines = (f"{json.dumps(name)}: {json.dumps(result)}" for name, result in results.items())
    kept.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
