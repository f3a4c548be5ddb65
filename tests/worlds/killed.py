"""Records worlds in a process that then ends with no clean-up. It reads lines of a seed, a last tick and a file."""

import json
import logging
import os
import sys
from contextlib import AsyncExitStack

import anyio

from fsm_actors.store import record
from tests.worlds.features import FEATURES
from tests.worlds.plan import Moment, Plan
from tests.worlds.ways import Trial


async def main():
    async with AsyncExitStack() as never_closed:
        for seed, tick, path in map(json.loads, sys.stdin):
            trial = Trial(Plan(seed, FEATURES), None)
            world = await never_closed.enter_async_context(trial.fresh())
            never_closed.enter_context(record(world, path, commit_every=0, **trial.recording("killed")))
            for moment in trial.plan.moments([tick]):
                if moment <= Moment(tick):
                    await trial.go_to(world, moment)
        os._exit(9)


if __name__ == "__main__":
    logging.disable()
    anyio.run(main)
