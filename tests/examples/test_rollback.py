import runpy
from pathlib import Path

import pytest


@pytest.mark.slow
def test_both_peers_end_as_a_game_with_no_lag_does():
    play = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "rollback.py"))["play"]
    late, prompt = play(), play(most_lag=0)["left"]
    assert {peer.world.digest() for peer in late.values()} == {prompt.world.digest()}
    assert all(peer.rollbacks > 20 for peer in late.values()) and prompt.rollbacks == 0
    assert prompt.world["left"].data.falls + prompt.world["right"].data.falls > 0
