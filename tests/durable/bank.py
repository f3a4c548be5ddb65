"""A bank for the fault run: the chart of its accounts, and a teller, which is a process that moves money between them.

There are two witnesses. An account writes all that happens to it into its ledger, which is part of its data. A teller
writes each call and its outcome into a journal, which is a plain file and so outlasts the teller.
"""

import itertools
import json
import random
import signal
import sys
import threading
import time
from pathlib import Path

import anyio

from fsm_actors import Chart
from fsm_actors.durable import DurableWorld, runner
from fsm_actors.durable.sql.commits import Verdict
from fsm_actors.durable.sql.database import Database
from fsm_actors.errors import OutcomeUnknown, Unavailable

OPENING_BALANCE = 300
BEAT, BEATS = 0.25, 8  # an account's timer fires so often, so many times
LEASE, TIMEOUT = 1.0, 1.3
CALLERS = 8
ACCOUNTS_IN_USE, NEW_ACCOUNTS_A_SECOND = 8, 2


class Forged(Exception):
    pass


def account_chart(version):
    """Version 2 renames a field and a state, and adds a field that version 1 would lose if it wrote the account."""
    purse, busy = ("balance", "clearing") if version == 1 else ("cents", "wiring")
    added = {} if version == 1 else {"audited": 0}
    chart = Chart("account", data={purse: OPENING_BALANCE, "ledger": "", "wire": {}, **added}, parallel=True)

    def enter(me, kind, gain=0, **details):
        setattr(me.data, purse, getattr(me.data, purse) + gain)
        me.data.ledger += json.dumps({"kind": kind, "gain": gain, "time": me.now, "version": version, **details}) + "\n"
        if version == 2:
            me.data.audited += 1
        return [me.data.ledger.count("\n") - 1, getattr(me.data, purse)]

    @chart.on_enter
    def open_account(me):
        enter(me, "opened")

    @chart.handle("pay")
    def pay(me, event):
        if getattr(me.data, purse) < event.cents:
            return enter(me, "refused", id=event.id)
        if event.style == "beside a forgery":
            me.send(event.to, "forgery", id=event.id, to=me.ref.name, cents=event.cents)
            me.send("no one", "credit", id=event.id, cents=0, delayed=False)
        if event.style == "delayed":
            me.send_after(0.3, event.to, "credit", id=event.id, cents=event.cents, delayed=True)
        else:
            me.send(event.to, "credit", id=event.id, cents=event.cents, delayed=False)
        me.shared.reach("in a hook")
        return enter(me, "debit", -event.cents, id=event.id, to=event.to, style=event.style)

    @chart.handle("credit")
    def credit(me, event):
        enter(me, "credit", event.cents, id=event.id, sender=me.sender.name, delayed=event.delayed)

    @chart.handle("forgery")
    def forgery(me, event):
        enter(me, "forgery", event.cents)
        me.send(event.to, "credit", id=event.id, cents=event.cents, delayed=False)
        raise Forged(event.id)

    age = chart.state("age")
    young = age.state("young").after(BEAT * (BEATS + 0.5), to=age.state("grown"))
    young.every(BEAT, do=lambda me: enter(me, "interest", 1))

    wires = chart.state("wires")
    ready, clearing = wires.state("ready"), wires.state(busy).defer("wire")

    @ready.handle("wire")
    def wire(me, event):
        me.data.wire = {"id": event.id, "to": event.to, "cents": event.cents, "style": event.style}
        me.goto(clearing)
        return enter(me, "wire", id=event.id)

    def cleared(me, event):
        id, to, cents, _ = me.data.wire.values()
        me.send(to, "credit", id=id, cents=cents, delayed=False)
        enter(me, "debit", -cents, id=id, to=to, style="wired", result=event.result)

    @clearing.task(done={"to": ready, "do": cleared})
    async def clear(me):
        run = [me.data.wire["id"], me.shared.name]
        me.shared.write("run", run=run)
        await me.sleep(LEASE if me.data.wire["style"] == "slow" else 0.03)
        if "in a task" in me.shared.trap:  # so that a result which comes too late finds the next wire under way
            fields = {"id": " ".join(run), "account": me.ref.name, "event": "wire", "style": "slow", "verb": "send"}
            await me.shared.call(me.world, {**me.data.wire, **fields, "caller": None, "once": False})
            me.shared.reach("in a task")
        return run

    return chart


class Teller:
    """It is also its world's `shared`. With a `trap`, it sends itself a signal when it next reaches that point."""

    def __init__(self, folder, name, version):
        self.name, self.version, self.chart = name, version, account_chart(version)
        self.trap, self.is_closing = {}, False
        self._journal = Path(folder) / f"{name}.journal"

    def write(self, kind, **details):
        with self._journal.open("a") as journal:
            journal.write(json.dumps({"kind": kind, "teller": self.name, **details}) + "\n")

    def reach(self, point):
        if name := self.trap.pop(point, None):
            self.write("trap", point=point)
            signal.raise_signal(signal.Signals[name])

    def world(self, database, **options):
        if self.version == 2:
            options |= {"rename_states": {"clearing": "wiring"}, "rename_fields": {"balance": "cents"}}
        return DurableWorld(database, [self.chart], shared=self, version=self.version, lease=LEASE, **options)

    async def call(self, bank, request):
        """Returns whether it got a definite answer."""
        ref = bank[request["account"]].once(request["id"]) if request["once"] else bank[request["account"]]
        fields = {name: request[name] for name in ("id", "to", "cents", "style")}
        self.write("call", request=request)
        outcome, reply = "acknowledged", None
        try:
            reply = await getattr(ref, request["verb"])(request["event"], **fields)
        except (Forged, Unavailable, OutcomeUnknown) as error:
            outcome = type(error).__name__
        self.write("outcome", id=request["id"], outcome=outcome, reply=reply)
        return outcome in ("acknowledged", "Forged")

    async def serve(self, bank, seed, began, caller):
        """The first caller of every teller makes the same requests as the others, so that they race for the keys."""
        opened = set()
        for number in itertools.count():
            if self.is_closing:
                return
            moment = round(time.time() - began, 1)
            own = f"{self.name}.{caller}" if caller else None
            request = draw_request(seed, f"{own}.{number}" if own else f"shared.{moment}", own, moment)
            try:
                for name in {request["account"], request["to"]} - opened:
                    await bank.spawn(self.chart, name)
                    self.write("opened", account=name)
                    opened.add(name)
            except (Unavailable, OutcomeUnknown):
                continue
            for _ in range(3 if request["once"] else 1):
                if await self.call(bank, request):
                    break
            await anyio.sleep(0.01 if own else 0.1 - (time.time() - began) % 0.1)

    async def work(self, database, seed, began, cache):
        while not self.is_closing:
            try:
                bank = await self.world(database, timeout=TIMEOUT, cache=cache).start()
            except (Unavailable, OutcomeUnknown):
                await anyio.sleep(0.1)
                continue
            async with anyio.create_task_group() as group:
                for caller in range(CALLERS):
                    group.start_soon(self.serve, bank, seed, began, caller)
            await bank.aclose()

    def take_orders(self):
        """Each line sets a trap, and the end of the input closes the teller."""
        for line in sys.stdin:
            self.trap = json.loads(line)
        self.is_closing = True

    def watch_commits(self):
        """Only a commit that holds both an account's turn and a caller's message without a key counts as a point."""
        commit, transact, this_thread = runner.commit, Database._transact, threading.local()

        def watched_commit(sql, changes, terms):
            receipt = commit(sql, changes, terms)
            written = [one for one, said in zip(changes, receipt.verdicts, strict=True) if said is Verdict.WRITTEN]
            messages = [one.sent[0].message for one in written if not (one.row or one.keys)]
            if any(one.taken for one in written) and any(json.loads(one).get("name") == "pay" for one in messages):
                this_thread.counts = True
                self.reach("before a commit")
            return receipt

        def watched_transact(database, work, gate):
            this_thread.counts = False
            result = transact(database, work, gate)
            if this_thread.counts:
                self.reach("after a commit")
            return result

        runner.commit, Database._transact = watched_commit, watched_transact


def draw_request(seed, id, caller, moment):
    """The accounts in use move on with time, so that some are always being opened, and no ledger grows long."""
    dice, first = random.Random(f"{seed} {id}"), int(moment * NEW_ACCOUNTS_A_SECOND)
    account, to = (f"A{first + dice.randrange(ACCOUNTS_IN_USE)}" for _ in range(2))
    return {
        "id": id,
        "caller": caller,
        "account": account,
        "to": to,
        "cents": dice.randint(1, 99),
        "event": dice.choices(["pay", "wire", "forgery"], [18, 1, 1])[0],
        "style": dice.choices(["plain", "delayed", "beside a forgery"], [8, 1, 1])[0],
        "verb": dice.choice(["send", "ask"]),
        "once": caller is None or dice.random() < 0.5,
    }


if __name__ == "__main__":
    folder, name, version, database, seed, began = json.loads(sys.argv[1])
    teller, dice = Teller(folder, name, version), random.Random(f"{seed} {name}")
    teller.watch_commits()
    threading.Thread(target=teller.take_orders, daemon=True).start()
    cache, backend = dice.choice([0, 3, 10_000]), dice.choice(["asyncio", "asyncio", "trio"])
    anyio.run(teller.work, database, seed, began, cache, backend=backend)
