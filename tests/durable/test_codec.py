"""The short way for events and replies with plain fields gives just what the encoder and the decoder give."""

from enum import IntEnum
from math import inf, nan

import pytest

from fsm_actors import Event
from fsm_actors.durable import codec

Level = IntEnum("Level", ["LOW"])
PLAIN = ["", "\0\ud800", True, None, 0, -0.0, 1.5, 2**53, -(2**53)]
OTHERS = [2**53 + 1, 1e300, inf, nan, Level.LOW, [1], (1,), {"$": 1}, b"x"]


@pytest.mark.parametrize("value", PLAIN + OTHERS, ids=ascii)
def test_both_ways_write_and_read_the_same(value, monkeypatch):
    def forms():
        own, event = codec.Codec([], None), Event("pay", amount=value, note="a")
        saved = own.event("pay", event)
        event.note = "changed since"
        return saved, codec.as_text([saved, own.digest("pay", event), own.reply(value)])

    saved, short = forms()
    assert repr(codec.read_plain(saved)) in (repr(("pay", Event("pay", amount=value, note="a"))), "None")
    assert (codec.read_plain(saved) is not None) == any(value is one for one in PLAIN)
    monkeypatch.setattr(codec, "_are_plain", lambda _: False)
    assert short == forms()[1]


@pytest.mark.parametrize(
    "damage", [{"name": 1}, {"event": 1}, {"event": {}}, {"event": {"$": "event", "type": "", "v": []}}]
)
def test_a_damaged_message_is_left_to_the_decoder(damage):
    assert codec.read_plain(codec.Codec([], None).event("pay", Event("pay")) | damage) is None
