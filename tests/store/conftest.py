import pytest

from fsm_actors import World


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.db"


@pytest.fixture(params=["reload", "restore"])
def change(request):
    def reload(world, new, **renames):
        world.reload(new, **renames)
        return world

    def restore(world, new, **renames):
        return World.restore(world.snapshot(), [new], headless=True, fallback=True, **renames)

    return {"reload": reload, "restore": restore}[request.param]
