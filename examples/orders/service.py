"""An order service on FastAPI. Its orders outlive the process, and any number of workers can serve them.

pip install fastapi uvicorn
python examples/orders/service.py      # then open http://127.0.0.1:8000/docs
FSM_ACTORS_DATABASE=postgresql://user:password@127.0.0.1/shop python examples/orders/service.py --workers 2
"""

import argparse
import logging
import os
from contextlib import asynccontextmanager
from hashlib import sha256
from pathlib import Path
from types import SimpleNamespace
from typing import Annotated, Literal
from zoneinfo import ZoneInfo

import uvicorn
from fastapi import FastAPI, Header, HTTPException, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from order import Order, order
from provider import CARDS, Provider
from pydantic import BaseModel, Field, field_validator

from fsm_actors import ActorStopped, Unhandled, UnknownName, UsageError
from fsm_actors.durable import DurableWorld, OutcomeUnknown, Unavailable

log = logging.getLogger("uvicorn.error")
Key = Annotated[str, Header(alias="Idempotency-Key", min_length=1, max_length=200)]

# The errors' own messages name the database, so they go to the log and not to the client.
ANSWERS = {
    UnknownName: (404, "There is no such order."),
    Unhandled: (409, "A payment of this order is under way."),
    ActorStopped: (409, "This order is paid or has expired."),
    Unavailable: (503, "Nothing has happened. Try again."),
    OutcomeUnknown: (504, "This request may have taken effect. Repeat it with the same Idempotency-Key."),
}


class NewOrder(BaseModel):
    cents: int = Field(gt=0, le=10**9)
    zone: str = Field("UTC", description="The customer's time zone, for a reminder at 09:00.")
    valid_for: int = Field(3 * 86_400, gt=0, le=365 * 86_400, description="The seconds until it expires.")

    @field_validator("zone")
    @classmethod
    def is_known(cls, zone: str) -> str:
        try:
            return ZoneInfo(zone).key
        except (KeyError, ValueError, OSError):
            raise ValueError("give a time zone such as Europe/Berlin") from None


class Payment(BaseModel):
    card: Literal[CARDS]


def remind(name: str, cents: int) -> None:
    log.info("reminder: %s still has %d cents to pay", name, cents)  # a real service would send an email


def make_app(database: str | None = None, provider: Provider | None = None, **options) -> FastAPI:
    """The `options` are for the `DurableWorld`."""
    database = database or os.environ.get("FSM_ACTORS_DATABASE", "orders.db")
    shared = SimpleNamespace(provider=provider or Provider("provider.db"), remind=remind)
    shop = DurableWorld(database, charts=[order], shared=shared, **{"timeout": "10s", **options})

    @asynccontextmanager
    async def lifespan(app: FastAPI):
        async with shop as app.state.shop:
            yield

    app = FastAPI(title="Orders", lifespan=lifespan)

    @app.post("/orders", status_code=201)
    async def create(new: NewOrder, key: Key, response: Response) -> dict:
        """Makes an order. A repeat with the same key gives the same order."""
        name = f"order-{sha256(key.encode()).hexdigest()[:20]}"
        seen = await (await shop.spawn(order, name, Order(**new.model_dump()))).read()
        if any(getattr(seen.data, field) != value for field, value in new):
            raise HTTPException(422, "This Idempotency-Key has been used for another order.")
        response.headers["Location"] = f"/orders/{name}"
        return describe(seen)

    @app.get("/orders/{name}")
    async def read(name: str) -> dict:
        """The status is unpaid, paying, paid or expired."""
        return describe(await shop[name].read())

    @app.post("/orders/{name}/payments", status_code=202)
    async def pay(name: str, payment: Payment, key: Key) -> dict:
        """Begins a payment. Read the order to learn how it ends."""
        try:
            return {"id": name, "payment": await shop[name].once(key).ask("pay", card=payment.card)}
        except UsageError:
            raise HTTPException(422, "This Idempotency-Key has been used for another payment.") from None

    @app.exception_handler(RequestValidationError)
    async def refuse(request: Request, error: RequestValidationError) -> JSONResponse:
        """FastAPI's own answer repeats the input, and fails on one that JSON cannot hold, such as NaN."""
        return JSONResponse({"detail": [{"loc": one["loc"], "msg": one["msg"]} for one in error.errors()]}, 422)

    async def answer(request: Request, error: Exception) -> JSONResponse:
        status, detail = next(ANSWERS[kind] for kind in ANSWERS if isinstance(error, kind))
        if status < 500:
            return JSONResponse({"detail": detail}, status)
        log.warning("%s", error)
        return JSONResponse({"detail": detail}, status, {"Retry-After": "1"})

    for kind in ANSWERS:
        app.add_exception_handler(kind, answer)
    return app


def describe(seen) -> dict:
    status = seen.outcome or ("unpaid" if seen.is_in("unpaid") else "paying")
    shown = ("cents", "expires", "reminders", "receipt", "problem")
    return {"id": seen.name, "status": status, **{field: getattr(seen.data, field) for field in shown}}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="An order service.")
    parser.add_argument("--port", type=int, default=8000)
    parser.add_argument("--workers", type=int, default=1)
    flags = vars(parser.parse_args())
    uvicorn.run("service:make_app", factory=True, app_dir=str(Path(__file__).parent), host="127.0.0.1", **flags)
