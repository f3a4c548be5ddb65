import pytest

from fsm_actors.cluster.connection import connected, threads_of


@pytest.fixture(scope="module")
def shared_client():
    with connected(None, 2) as client:
        yield client


@pytest.fixture
def client(shared_client):
    """One local cluster for a whole module. A worker that the test before has killed is waited for."""
    assert len(threads_of(shared_client, 2, 20)) == 2
    return shared_client
