import gc
import os
import signal

import pytest
import structlog

from tests import effort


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


@pytest.fixture(autouse=True, scope="session")
def kernels_outside_the_home(tmp_path_factory):
    """Set FSM_ACTORS_CACHE to keep the code of compiled swarms from one run of the tests to the next."""
    os.environ.setdefault("FSM_ACTORS_CACHE", str(tmp_path_factory.mktemp("cache")))


@pytest.fixture
def compiled_by_default(monkeypatch):
    from fsm_actors.swarm import Swarm

    monkeypatch.setitem(Swarm.__init__.__kwdefaults__, "compiled", True)


@pytest.fixture(autouse=True)
def compiled_on_request(request):
    if request.config.getoption("--compiled"):
        request.getfixturevalue("compiled_by_default")


def pytest_configure(config):
    effort.EFFORT = config.getoption("--effort")
    # A shell starts a background job with Ctrl-C ignored, and the tests that send one would then wait for ever.
    if signal.getsignal(signal.SIGINT) is signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection_modifyitems(config, items):
    if effort.EFFORT == 1 and "long" not in config.getoption("markexpr"):
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("long")])
        items[:] = [item for item in items if not item.get_closest_marker("long")]
    # The slowest file goes first, so that in a parallel run no worker is left alone with it at the end.
    items.sort(key=lambda item: item.path.name != "test_worlds.py")


def pytest_addoption(parser):
    parser.addoption("--compiled", action="store_true", help="make every swarm of the tests a compiled one")
    parser.addoption("--effort", type=int, default=1, help="multiplies the cases that the seeded tests try")
    parser.addoption("--seeds", type=int, help="how many seeds the fault simulation and the random worlds run")
    parser.addoption("--first-seed", type=int, default=0, help="the first of those seeds")


@pytest.fixture(scope="module")
def seeds(request):
    """Those of the command line, or else as many as the module's `SEEDS` says."""
    first = request.config.getoption("--first-seed")
    return range(first, first + (request.config.getoption("--seeds") or effort.scaled(request.module.SEEDS)))
