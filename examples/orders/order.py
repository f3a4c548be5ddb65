"""The life of an order. It is never both charged and expired.

An order can expire only from `unpaid`, and it is there only while no charge can succeed. Each payment has a key of its
own, and the order leaves `paying` or `voiding` only on the provider's final word about that key. An error is no such
word, since the money may have moved before the answer was lost.
"""

from dataclasses import dataclass
from datetime import datetime, time, timedelta
from zoneinfo import ZoneInfo

from fsm_actors import Chart


@dataclass
class Order:
    cents: int
    zone: str = "UTC"
    valid_for: float = 3 * 86_400  # seconds
    expires: datetime | None = None
    card: str = ""
    payments: int = 0
    tries: int = 0  # of the present call to the provider
    reminders: int = 0
    receipt: str | None = None
    problem: str | None = None


def expiry(me):
    return me.data.expires


def morning(me):
    return time(9, tzinfo=ZoneInfo(me.data.zone))


def pause(me):
    return min(2**me.data.tries, 300)


def payment_key(me):
    """It is the same for each run of a task, so the provider charges once however often that is repeated."""
    return f"{me.ref.name}/{me.data.payments}"


def note_failure(me, event):
    me.data.tries = min(me.data.tries + 1, 9)
    me.data.problem = f"the provider did not answer ({type(event.error).__name__})"


def note_answer(me, event):
    me.data.tries, me.data.receipt, me.data.problem = 0, event.result.get("receipt"), event.result.get("refusal")


def is_charged(me, event):
    return "receipt" in event.result


order = Chart("order", data=Order)
unpaid, paying, voiding = order.state("unpaid"), order.state("paying"), order.state("voiding")
paid, expired = order.state("paid", final=True), order.state("expired", final=True)
answered = [{"when": is_charged, "to": paid, "do": note_answer}, {"to": unpaid, "do": note_answer}]


@order.on_enter
def set_expiry(me):
    me.data.expires = me.datetime + timedelta(seconds=me.data.valid_for)


# No payment is under way. If the order comes back here after its time, it expires at once.
waiting, reminding = unpaid.state("waiting"), unpaid.state("reminding")
unpaid.at(expiry, to=expired, id="expiry")
waiting.at(morning, to=reminding, id="reminder")


@reminding.task(done={"to": waiting, "do": "reminders += 1"}, error=waiting)
async def remind(me):
    await me.call(me.shared.remind, me.ref.name, me.data.cents)


@unpaid.handle("pay")
def pay(me, event):
    me.data.card, me.data.problem = event.card, None
    me.data.payments += 1
    me.goto(paying)
    return me.data.payments


# A payment is under way, and is tried again until the provider answers.
charging, charge_later = paying.state("charging"), paying.state("charge_later")
charge_later.after(pause, to=charging, id="retry")
paying.at(expiry, to=voiding, id="expiry")


@charging.task(done=answered, error={"to": charge_later, "do": note_failure})
async def charge(me):
    return await me.call(me.shared.provider.charge, payment_key(me), me.data.cents, me.data.card)


# Time ran out during a payment. Cancelling its task does not call back a request that is on its way, so the provider
# is told to close the key. It then reports the charge, or promises that there will be none.
asking, ask_later = voiding.state("asking"), voiding.state("ask_later")
ask_later.after(pause, to=asking, id="retry")


@asking.task(done=answered, error={"to": ask_later, "do": note_failure})
async def void(me):
    return await me.call(me.shared.provider.void, payment_key(me))
