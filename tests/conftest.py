import gc
import signal

import pytest
import structlog


@pytest.fixture(autouse=True)
def unconfigured_logging():
    """A command that a test runs in this process sets structlog up, and that is process-wide."""
    yield
    structlog.reset_defaults()


@pytest.fixture(autouse=True, scope="module")
def small_heap():
    """The collector would otherwise walk all that earlier files imported, which takes a second for each full pass."""
    gc.collect()
    gc.freeze()


def pytest_configure():
    """A shell starts a background job with Ctrl-C ignored, and the tests that send one would then wait for ever."""
    if signal.getsignal(signal.SIGINT) is signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection_modifyitems(items):
    """The slowest file goes first, so that in a parallel run no worker is left alone with it at the end."""
    items.sort(key=lambda item: item.path.name != "test_worlds.py")


def pytest_addoption(parser):
    parser.addoption("--seeds", type=int, help="how many seeds the fault simulation and the random worlds run")
    parser.addoption("--first-seed", type=int, default=0, help="the first of those seeds")


@pytest.fixture(scope="module")
def seeds(request):
    """Those of the command line, or else as many as the module's `SEEDS` says."""
    first = request.config.getoption("--first-seed")
    return range(first, first + (request.config.getoption("--seeds") or request.module.SEEDS))
