"""One headless world over several workers, with the result that it has in one process.

Each shard is a `world` that keeps its own actors and a `remote` stand-in for each of the others. It runs one *phase*
at a time: the turns of a tick, a round of mail, or the `after_tick` hooks. Within a phase no actor can hear of what
another does, so the shard's `parts` only write each effect in the `ledger`. Afterwards the `applier` carries them out,
merged with those of the other shards in the order of an unsharded run. `lockstep` decides which phase is next, `wire`
carries entries across, `checks` refuses what would differ, and `run` coordinates and recovers.
"""
