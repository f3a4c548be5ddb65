"""An async test runs on each event loop, unless it asks for `mock_clock`: trio, with time that takes none."""

import sys

import pytest
from trio.testing import MockClock

from fsm_actors import World

LOOPS = {"asyncio": ("asyncio", {}), "uvloop": ("asyncio", {"use_uvloop": True}), "trio": ("trio", {})}
if sys.platform == "win32":
    del LOOPS["uvloop"]


def pytest_generate_tests(metafunc):
    if "loop" in metafunc.fixturenames:
        names = metafunc.fixturenames
        only = ["trio"] if "mock_clock" in names else ["asyncio", "uvloop"] if "only_asyncio" in names else LOOPS
        metafunc.parametrize("loop", [name for name in only if name in LOOPS])


@pytest.fixture
def mock_clock():
    return MockClock(autojump_threshold=0)


@pytest.fixture
def only_asyncio():
    pass


@pytest.fixture
def anyio_backend(request, loop):
    if "mock_clock" in request.fixturenames:
        return "trio", {"clock": request.getfixturevalue("mock_clock")}
    return LOOPS[loop]


@pytest.fixture(params=[True, False], ids=["headless", "live"])
def headless(request):
    return request.param


@pytest.fixture
def world():
    """A headless world whose `shared` is a list. An async test opens it."""
    return World(rate=10, headless=True, shared=[])


@pytest.fixture
def either(headless):
    """As `world`, headless and live. The rate is high, so that a few ticks take little real time."""
    return World(rate=1000, headless=headless, shared=[])
