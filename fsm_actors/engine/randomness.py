"""A counter-based random stream: 64 bits of state with the methods of `random.Random`.

Each draw adds a constant to the counter and folds a 128-bit product of it (the wyrand construction).
Swarms do the same over arrays, so the constants and the order of operations are part of the format.
"""

from __future__ import annotations

import hashlib
import random
from math import cos, log, sqrt, tau
from typing import Final

MASK: Final = (1 << 64) - 1
STRIDE: Final = 0xA0761D6478BD642F
SALT: Final = 0xE7037ED1A0B428DB
GOLDEN: Final = 0x9E3779B97F4A7C15
MIXERS: Final = (0xBF58476D1CE4E5B9, 0x94D049BB133111EB)


def mix(value: int) -> int:
    """The SplitMix64 finaliser: spreads nearby numbers over all 64 bits."""
    value = (value ^ value >> 30) * MIXERS[0] & MASK
    value = (value ^ value >> 27) * MIXERS[1] & MASK
    return value ^ value >> 31


def key_for_number(seed: int, entity: int) -> int:
    return mix(mix(seed + GOLDEN & MASK) + (entity + 1) * GOLDEN & MASK)


def key_for_name(seed: int, name: str) -> int:
    text = f"{seed}/{name}".encode("utf-8", "surrogatepass")
    return int.from_bytes(hashlib.blake2b(text, digest_size=8).digest(), "little")


class Stream:
    """Stands in for `random.Random`, whose instances take 2.5 kB each."""

    __slots__ = ("state",)

    def __init__(self, state: int) -> None:
        self.state = state

    def random(self) -> float:
        # The literals are STRIDE, MASK, SALT and 53 bits; as constants they save four look-ups a draw.
        self.state = state = (self.state + 0xA0761D6478BD642F) & 0xFFFFFFFFFFFFFFFF
        product = state * (state ^ 0xE7037ED1A0B428DB)
        return ((product >> 64 ^ product) & 0x1FFFFFFFFFFFFF) * 2.0**-53

    def uniform(self, a: float, b: float) -> float:
        return a + (b - a) * self.random()

    def expovariate(self, lambd: float = 1.0) -> float:
        # `random` in line: simulations of arrivals draw one of these for each event.
        self.state = state = (self.state + 0xA0761D6478BD642F) & 0xFFFFFFFFFFFFFFFF
        product = state * (state ^ 0xE7037ED1A0B428DB)
        return -log(1.0 - ((product >> 64 ^ product) & 0x1FFFFFFFFFFFFF) * 2.0**-53) / lambd

    def gauss(self, mu: float = 0.0, sigma: float = 1.0) -> float:
        """Unlike the standard one it keeps no spare value, so the counter is all the state."""
        return mu + sigma * cos(tau * self.random()) * sqrt(-2.0 * log(1.0 - self.random()))

    def getrandbits(self, k: int) -> int:
        if k < 0:
            raise ValueError("the number of bits cannot be negative")
        bits = 0
        for _ in range(-(-k // 53)):
            bits = bits << 53 | int(self.random() * 2.0**53)
        return bits >> -k % 53

    def _randbelow(self, n: int) -> int:
        size = n.bit_length()
        while (value := self.getrandbits(size)) >= n > 0:
            pass
        return value

    def seed(self, a: object = 0) -> None:
        self.state = key_for_name(0, repr(a))

    def getstate(self) -> int:
        return self.state

    def setstate(self, state: int) -> None:
        self.state = state


# The rest of `random.Random` is written in terms of the methods above.
for _name, _method in vars(random.Random).items():
    if _name[0] != "_" and callable(_method) and not hasattr(Stream, _name):
        setattr(Stream, _name, _method)
