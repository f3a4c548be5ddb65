import pytest
import structlog


@pytest.fixture(autouse=True)
def unconfigured_logging():
    """A command that a test runs in this process sets structlog up, and that is process-wide."""
    yield
    structlog.reset_defaults()


def pytest_addoption(parser):
    parser.addoption("--seeds", type=int, default=200, help="how many seeds the fault simulation runs")
    parser.addoption("--first-seed", type=int, default=0, help="the first seed of the fault simulation")
