"""What a snapshot keeps of an exception."""

import copy
import json
import pickle
from dataclasses import make_dataclass
from decimal import Decimal

import pytest

from fsm_actors import Chart, Machine, SnapshotError


def of_unknown_class():
    return make_dataclass("Unknown", ["text"])("")


class Refusal(Exception):
    code = "declined"

    def __init__(self, status):
        super().__init__("refused")
        self._status, self.amounts, self.response, self.details = status, [Decimal(2)], object(), of_unknown_class()
        self.itself = self.again = self

    @property
    def status(self):
        return self._status


def restored(error, known=()):
    chart = Chart("holder", data={"error": None})
    for cls in known:
        chart.register(cls)
    saved = json.loads(json.dumps(Machine(chart, {"error": error}).snapshot()))
    return Machine.restore(chart, saved).data.error


@pytest.mark.parametrize("known", [(), (Refusal,)])
def test_attributes_are_kept_or_raise(known):
    first = restored(Refusal(402), known)
    for error in (first, restored(first, known), copy.copy(first), pickle.loads(pickle.dumps(first))):
        assert (error.code, error.status, error.amounts) == ("declined", 402, [Decimal(2)])
        assert isinstance(error, Refusal) == bool(known) and not hasattr(error, "other")
        for name in ("response", "details", "itself"):
            with pytest.raises(SnapshotError, match=f"Refusal has been stored without its attribute '{name}'"):
                getattr(error, name, None)


def test_built_in_errors_keep_what_they_hold():
    group = restored(ExceptionGroup("both", [FileNotFoundError(2, "gone", "a.txt"), KeyError((1, 2))]))
    missing, key = group.exceptions
    assert (missing.errno, missing.filename, type(key), key.args) == (2, "a.txt", KeyError, ((1, 2),))
    assert restored(ValueError(of_unknown_class())).args == ("Unknown(text='')",)
