"""One headless world over several workers, with the result that it has in one process.

Each shard is an ordinary world that keeps its own actors and a stand-in for each of the others (`directory`).
It runs one *phase* at a time: the turns of a tick, a round of mail, or the `after_tick` hooks. Within a phase no
actor can hear of another's doings, so `parts` only writes them down, and the `ledger` applies them afterwards,
merged with the other shards' in the order of an unsharded run. `lockstep` decides which phase is next, `wire`
carries entries across, `guards` refuses what would differ, and `run` coordinates and recovers.
"""
