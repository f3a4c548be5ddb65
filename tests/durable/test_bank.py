"""Three tellers move money while they are killed, suspended and upgraded, and while their server crashes.

A seed fixes the requests and the faults, but not how the processes interleave. Each fault waits for progress
since the last, so a slow machine only makes the run longer.
`--seeds 20 -s` runs more seeds, and prints what each has met.
"""

import json
import os
import random
import signal
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import anyio
import pytest

from tests.durable.audit import Audit
from tests.durable.bank import BEAT, BEATS, LEASE, TIMEOUT, Teller
from tests.durable.support import together

pytestmark = [pytest.mark.slow, pytest.mark.skipif(os.name != "posix", reason="it suspends processes by signals")]
SEEDS = 1
POINTS = ["in a hook", "in a task", "before a commit", "after a commit", "anywhere"]
CALLS_BETWEEN_FAULTS = 40
PATIENCE = 120  # seconds without the progress that is waited for, after which the bank counts as stuck


class Branch:
    """The tellers' processes, and what their journals hold so far."""

    def __init__(self, folder, database, server, seed):
        self.folder, self.database, self.server, self.seed = folder, database, server, seed
        self.dice, self.began = random.Random(seed), time.time()
        self.processes, self.versions, self.serving = {}, {}, []
        self.records, self.counts, self._read = [], Counter(), Counter()

    def hire(self, version):
        name = f"T{len(self.processes)}"
        arguments = json.dumps([str(self.folder), name, version, self.database, self.seed, self.began])
        with (self.folder / f"{name}.log").open("w") as log:
            command = [sys.executable, "-m", "tests.durable.bank", arguments]
            self.processes[name] = subprocess.Popen(
                command, cwd=Path(__file__).parents[2], stdin=subprocess.PIPE, stdout=log, stderr=log, bufsize=0
            )
        self.versions[name] = version
        self.serving.append(name)

    def dismiss(self, name):
        """It closes its world in good order."""
        self.serving.remove(name)
        self.processes[name].stdin.close()
        assert self.processes[name].wait(PATIENCE) == 0, self.log_of(name)

    def kill_all(self):
        for process in self.processes.values():
            process.kill()
            process.stdin.close()
            process.wait()

    def log_of(self, name):
        return (self.folder / f"{name}.log").read_text()[-3000:]

    def read(self):
        """A line that is not whole is still being written, or its teller was killed meanwhile."""
        for path in sorted(self.folder.glob("*.journal")):
            with path.open("rb") as journal:
                journal.seek(self._read[path])
                lines = [line for line in journal.read().splitlines(keepends=True) if line.endswith(b"\n")]
            self._read[path] += sum(map(len, lines))
            for record in map(json.loads, lines):
                self.records.append(record)
                self.counts[record["teller"], record.get("outcome", record["kind"])] += 1
        return self.counts

    def wait(self, what, condition, victim=None):
        end = time.monotonic() + PATIENCE
        while not condition(self.read()):
            for name in self.serving:
                assert name == victim or self.processes[name].poll() is None, self.log_of(name)
            assert time.monotonic() < end, f"the bank is stuck; the run has waited for {what}"
            time.sleep(0.01)

    def let_work(self, names, calls):
        def acknowledged(counts):
            return sum(counts[name, "acknowledged"] for name in names)

        goal = acknowledged(self.read()) + calls
        self.wait(f"calls of {names}", lambda counts: acknowledged(counts) >= goal)

    def strike(self, fault, point):
        """An old teller may never again reach a given point, since newer ones take its accounts."""
        newest = max(map(self.versions.get, self.serving))
        name = self.dice.choice([one for one in self.serving if point == "anywhere" or self.versions[one] == newest])
        process, sign = self.processes[name], signal.SIGKILL if fault == "kill" else signal.SIGSTOP
        if point == "anywhere":
            self.let_work([name], 5)
            process.send_signal(sign)
        else:
            sprung = self.read()[name, "trap"]
            process.stdin.write(json.dumps({point: sign.name}).encode() + b"\n")
            self.wait(f"{name} to be {point}", lambda counts: counts[name, "trap"] > sprung, victim=name)
        if fault == "kill":
            assert process.wait(PATIENCE) == -signal.SIGKILL
            self.serving.remove(name)
            self.hire(self.versions[name])
            return
        assert os.WIFSTOPPED(os.waitpid(process.pid, os.WUNTRACED)[1])
        if fault == "crash the server":
            self.server.stop()
            self.server.start()
        else:
            time.sleep(self.dice.uniform(1.2 * LEASE, 1.2 * TIMEOUT))  # its leases run out, and perhaps its calls
        process.send_signal(signal.SIGCONT)

    def run(self):
        """Halfway through, two tellers are upgraded, while the third keeps the old chart to the end."""
        faults = [("kill", point) for point in POINTS]
        faults += [("suspend", "in a task"), ("suspend", self.dice.choice(POINTS))]
        faults += [("crash the server" if self.server else "suspend", self.dice.choice(POINTS[2:]))]
        self.dice.shuffle(faults)
        for _ in range(3):
            self.hire(1)
        for number, fault in enumerate(faults):
            self.let_work(self.serving, CALLS_BETWEEN_FAULTS)
            if number == len(faults) // 2:
                for name in self.serving[:2]:
                    self.hire(2)
                    self.dismiss(name)
            self.strike(*fault)
        for name in self.serving:
            self.let_work([name], 5)  # each has got over all that happened
        self.kill_all()
        return faults

    async def audit(self):
        """It checks what the tellers left, then repeats every call that had a key, and checks again."""
        auditor = Teller(self.folder, "auditor", 2)

        async def books():
            await bank.settle()
            accounts = await together(*(bank[name].read() for name in await bank.select("account")))
            self.read()
            audit = Audit(accounts, await bank.set_aside(limit=10**9), self.records)
            audit.check()
            return audit

        later = BEAT * (BEATS + 1) + 1  # so that all timers and delayed messages are due, without a wait for them
        async with auditor.world(self.database, timeout=PATIENCE, clock=lambda: time.time() + later) as bank:
            with anyio.fail_after(PATIENCE):
                first = await books()
                repeats = [request for request in first.requests.values() if request["once"]]
                assert set(await together(*(auditor.call(bank, request) for request in repeats))) == {True}
                await bank.settle()
                later += 1
                await books()
        return first.tally()


@pytest.mark.parametrize("kind", ["sqlite", "postgres"])
def test_the_books_are_right_after_all_faults(kind, seeds, tmp_path, request):
    server = request.getfixturevalue("server") if kind == "postgres" else None
    for seed in seeds:
        (folder := tmp_path / str(seed)).mkdir()
        branch = Branch(folder, server.new_url() if server else str(folder / "bank.db"), server, seed)
        try:
            faults = branch.run()
        finally:
            branch.kill_all()
        tally = anyio.run(branch.audit)
        print(f"seed {seed}: {faults}\n{dict(tally)}")
        for sign_of_life in ("unanswered, with effect", "unanswered, without effect", "repeated tasks", "set aside"):
            assert tally[sign_of_life] > 0, (seed, tally)
        assert tally["accounts of both versions"] > 0 and tally["acknowledged"] >= len(faults) * CALLS_BETWEEN_FAULTS
