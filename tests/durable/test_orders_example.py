"""The order service: its HTTP answers, and that no order is both charged and expired."""

import asyncio
import os
import random
import subprocess
import sys
import time
from collections import Counter
from contextlib import asynccontextmanager, closing, suppress
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

import httpx
import pytest

from fsm_actors import ActorStopped, Unhandled
from fsm_actors.durable import DurableWorld
from fsm_actors.durable.sql.database import Gate, Trouble
from fsm_actors.durable.sql.sqlite import Sqlite
from tests.durable.servers import free_port
from tests.durable.support import Clock, connect
from tests.effort import scaled

ROOT = Path(__file__).parents[2]
HOUR = 3600


@pytest.fixture(scope="module")
def example():
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(ROOT / "examples" / "orders")
        yield import_module("service")
    for name in ("service", "order", "provider"):
        del sys.modules[name]


@pytest.fixture
def provider(example, tmp_path):
    return example.Provider(tmp_path / "provider.db")


@pytest.fixture
def serve(example, provider, tmp_path):
    @asynccontextmanager
    async def serve(**options):
        app = example.make_app(str(tmp_path / "orders.db"), provider, **options)
        client = httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://orders")
        async with app.router.lifespan_context(app), client:
            yield client, app.state.shop

    return serve


def post(client, path, key, **body):
    return client.post(path, json=body, headers={"Idempotency-Key": key})


@pytest.mark.asyncio
async def test_a_payment_is_declined_then_retried_and_charged_once(serve, provider):
    async with serve(clock=(clock := Clock())) as (client, shop):
        made, again = [await post(client, "/orders", "a", cents=900) for _ in range(2)]
        assert (made.status_code, made.json()["status"], again.json()) == (201, "unpaid", made.json())
        path, payments = made.headers["Location"], made.headers["Location"] + "/payments"
        assert (await post(client, payments, "1", card="declined")).status_code == 202
        await shop.settle()
        assert (await client.get(path)).json()["problem"] == "the card was declined"
        first = await post(client, payments, "2", card="flaky")
        await shop.settle()
        assert (await client.get(path)).json()["status"] == "paying"
        assert (await post(client, payments, "3", card="good")).status_code == 409
    clock.now += 2
    async with serve(clock=clock) as (client, shop):
        await shop.settle()
        assert (await client.get(path)).json().items() >= {"status": "paid", "problem": None}.items()
        assert (await post(client, payments, "2", card="flaky")).json() == first.json()
        refused = [
            await post(client, payments, "3", card="good"),
            await post(client, payments, "2", card="good"),
            await post(client, "/orders", "a", cents=901),
            await post(client, "/orders", "b", cents=1, zone="../Mars"),
            await client.post("/orders", json={"cents": 1}),
            await client.post("/orders", content='{"cents": NaN}', headers={"Content-Type": "application/json"}),
            await post(client, "/orders/none%00/payments", "1", card="good"),
            await client.get("/orders/none"),
        ]
    assert [answer.status_code for answer in refused] == [409, 422, 422, 422, 422, 422, 404, 404]
    assert list(provider.charges().values()) == [900]


@pytest.mark.asyncio
async def test_reminders_come_at_nine_in_the_customers_zone_until_the_expiry(serve):
    async with serve(clock=(clock := Clock())) as (client, shop):  # it is 21:00 in Tokyo
        path = (await post(client, "/orders", "a", cents=5, zone="Asia/Tokyo", valid_for=40 * HOUR)).headers["Location"]
        seen = []
        for seconds in (12 * HOUR - 1, 1, 24 * HOUR, 4 * HOUR - 1, 1):
            clock.now += seconds
            await shop.settle()
            seen.append(tuple(map((await client.get(path)).json().get, ("reminders", "status"))))
    assert seen == [(0, "unpaid"), (1, "unpaid"), (2, "unpaid"), (2, "unpaid"), (2, "expired")]


@pytest.mark.asyncio
async def test_faults_of_the_database_tell_the_client_what_to_do(serve, provider, monkeypatch):
    def fill_the_disk(gate):
        raise Trouble("the disk is full")

    def lose_the_confirmation(database, connection):
        monkeypatch.undo()
        database.give_back(connection)
        raise Trouble("the connection broke", uncertain=True)

    async with serve(clock=Clock()) as (client, shop):
        payments = (await post(client, "/orders", "a", cents=5)).headers["Location"] + "/payments"
        with monkeypatch.context() as patch:
            patch.setattr(Gate, "pass_through", fill_the_disk)
            full = await post(client, payments, "1", card="good")
        assert (full.status_code, full.headers["Retry-After"]) == (503, "1") and "orders.db" not in full.text
        monkeypatch.setattr(Sqlite, "after_commit", lose_the_confirmation)
        assert (await post(client, payments, "1", card="good")).status_code == 504
        assert (await post(client, payments, "1", card="good")).json()["payment"] == 1
        await shop.settle()
    assert list(provider.charges().values()) == [5]


class Network:
    """Stands between the orders and the provider. It loses answers, and holds requests back for any length of time."""

    def __init__(self, provider, seed):
        self.provider, self.seed, self.is_faulty = provider, seed, True
        self.calls, self.late, self.hanging, self.met = Counter(), [], Counter(), set()

    async def charge(self, key, cents, card):
        return await self._call("charge", key, cents, card)

    async def void(self, key):
        return await self._call("void", key)

    async def _call(self, method, key, *rest):
        self.calls[key] += 1
        dice = random.Random(f"{self.seed} {key} {self.calls[key]}")
        request = dice.choice(["arrives", "late"]) if self.is_faulty else "arrives"
        end = dice.choice(["answer", "error", "hang"][request == "late" :]) if self.is_faulty else "answer"
        if request == "late":
            self.late.append((method, key, *rest))
        else:
            answer = getattr(self.provider, method)(key, *rest)
            if "receipt" in answer and self.calls[key] > 1:
                self.met.add(f"a {method} finds an earlier charge")
        if end == "hang":  # until the order's time is up, or its process ends
            self.hanging[key.partition("/")[0]] += 1
            try:
                await asyncio.Event().wait()
            finally:
                self.hanging[key.partition("/")[0]] -= 1
        if end == "error":
            raise TimeoutError
        return answer

    def deliver(self, dice, share):
        held, self.late = sorted(self.late), []
        for method, *arguments in held:
            if dice.random() >= share:
                self.late.append((method, *arguments))
            elif "too late" in getattr(self.provider, method)(*arguments).get("refusal", "") and method == "charge":
                self.met.add("a charge arrives after the expiry")


async def come_to_rest(shop, network, connection, clock):
    """`settle` alone would wait for ever for the calls that hang."""
    busy = f"SELECT actor, 0 FROM fsm_tasks UNION ALL SELECT name, 1 FROM fsm_actors WHERE due <= {clock.now * 1e6:.0f}"
    async with asyncio.timeout(60):
        while set(connection.execute(busy).fetchall()) != {(name, 0) for name in +network.hanging}:
            with suppress(TimeoutError):
                await asyncio.wait_for(shop.settle(), 0.02)


async def race(example, database, provider, seed):
    """Orders are paid close to their expiry, while processes end and requests go astray. Gives the wrong ones."""
    dice, clock, network = random.Random(seed), Clock(), Network(provider, seed)
    names, shared = [f"{seed}-{n}" for n in range(40)], SimpleNamespace(provider=network, remind=print)

    async def pay(shop, name, card):
        with suppress(Unhandled, ActorStopped):
            await shop[name].ask("pay", card=card)

    def world():
        return DurableWorld(database, charts=[example.order], shared=shared, clock=clock)

    async with world() as shop:
        orders = {name: example.Order(100, valid_for=dice.randint(2, 16)) for name in names}
        await asyncio.gather(*(shop.spawn(example.order, name, data) for name, data in orders.items()))
    with closing(connect(database)) as connection:
        for _ in range(3):  # a world that ends drops its running tasks, as a crash does
            async with world() as shop, world():
                for _ in range(3):
                    cards = {name: dice.choice(["good", "good", "declined"]) for name in dice.sample(names, 10)}
                    await asyncio.gather(*(pay(shop, name, card) for name, card in cards.items()))
                    await come_to_rest(shop, network, connection, clock)
                    network.deliver(dice, 0.2)
                    clock.now += dice.randint(1, 3)
            clock.now += dice.randint(0, 2)
    network.is_faulty = False
    clock.now += HOUR
    async with world() as shop:
        await shop.settle()
        network.deliver(dice, 1)
        outcomes = {name: (await shop[name].read()).outcome for name in names}
        assert await shop.set_aside() == []
    assert set(outcomes.values()) == {"paid", "expired"}
    charges = Counter(key.partition("/")[0] for key in provider.charges())
    return [name for name in names if charges[name] != (outcomes[name] == "paid")], network.met


@pytest.mark.asyncio
async def test_each_order_is_charged_once_and_paid_or_never_charged_and_expired(example, database, provider):
    met = set()
    for seed in range(scaled(1)):
        wrong, cases = await race(example, database, provider, seed)
        assert wrong == [], seed
        met |= cases
    assert len(met) == 3, met


@pytest.mark.asyncio
async def test_the_races_would_find_a_charge_that_outlives_its_order(example, provider, tmp_path):
    """Only to ask whether there has been a charge is not enough, since one may still be on its way."""
    provider.void = lambda key: provider._answer(key) if key in provider.charges() else {"refusal": "none so far"}
    wrong, _ = await race(example, str(tmp_path / "orders.db"), provider, 0)
    assert wrong


@pytest.mark.slow
def test_two_workers_share_the_orders_on_postgres(example, server, tmp_path):
    port, log = free_port(), tmp_path / "log"
    command = [sys.executable, ROOT / "examples/orders/service.py", "--workers", "2", "--port", str(port)]
    variables = os.environ | {"FSM_ACTORS_DATABASE": server.new_url(), "PYTHONPATH": str(ROOT)}

    def wait_until(condition):
        end = time.monotonic() + 120
        while not condition():
            assert process.poll() is None and time.monotonic() < end, log.read_text()
            time.sleep(0.1)

    async def customers():
        async def buy(n):
            made = await asyncio.gather(*(post(client, "/orders", f"k{n}", cents=n) for _ in range(3)))
            [path] = {answer.headers["Location"] for answer in made}
            paid = await asyncio.gather(*(post(client, f"{path}/payments", "p", card="flaky") for _ in range(3)))
            assert [(answer.status_code, answer.json()["payment"]) for answer in paid] == [(202, 1)] * 3
            return path

        async with httpx.AsyncClient(**options) as client:
            return await asyncio.gather(*map(buy, range(1, 13)))

    options = {"base_url": f"http://127.0.0.1:{port}", "timeout": 60, "trust_env": False}
    with log.open("w") as output, httpx.Client(**options) as client:
        process = subprocess.Popen(command, cwd=tmp_path, env=variables, stdout=output, stderr=output)
        try:
            wait_until(lambda: log.read_text().count("startup complete") == 2)
            brief = post(client, "/orders", "brief", cents=99, valid_for=1).headers["Location"]
            wanted = dict.fromkeys(asyncio.run(customers()), "paid") | {brief: "expired"}
            wait_until(lambda: all(client.get(path).json()["status"] == wanted[path] for path in wanted))
        finally:
            process.terminate()
            process.wait(60)
    assert sorted(example.Provider(tmp_path / "provider.db").charges().values()) == list(range(1, 13))
    assert "Traceback" not in log.read_text()
