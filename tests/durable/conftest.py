"""A test that takes `database` runs on SQLite and on PostgreSQL. One that takes `loop` runs on trio too."""

import importlib.util
import inspect
import os
import warnings

import pytest

from tests.durable.servers import Server, binaries
from tests.durable.support import Clock

ALWAYS_ON_POSTGRES = ("test_calls.py", "test_sharing.py", "test_tasks.py")  # in other files, that half is `slow`


@pytest.fixture(scope="session")
def server():
    if binaries() is None or importlib.util.find_spec("psycopg") is None:
        cause = "PostgreSQL is not tested: install its server (apt-get install postgresql) and the extra `postgres`"
        if os.environ.get("FSM_ACTORS_NEED_POSTGRES"):
            pytest.fail(cause)
        warnings.warn(cause, stacklevel=1)  # a skip shows its reason only with -rs
        pytest.skip(cause)
    with Server() as running:
        yield running


@pytest.fixture
def database(request, tmp_path):
    return str(tmp_path / "shop.db") if request.param == "sqlite" else request.getfixturevalue("server").new_url()


def pytest_generate_tests(metafunc):
    if "database" in metafunc.fixturenames:
        marks = [] if metafunc.definition.path.name in ALWAYS_ON_POSTGRES else [pytest.mark.slow]
        metafunc.parametrize("database", ["sqlite", pytest.param("postgres", marks=marks)], indirect=True)
    if "loop" in metafunc.fixturenames:
        on_both = "loop" in inspect.signature(metafunc.function).parameters
        metafunc.parametrize("loop", ["asyncio", "trio"] if on_both else ["asyncio"])


@pytest.fixture
def anyio_backend(loop):
    return loop


@pytest.fixture
def clock():
    return Clock()
