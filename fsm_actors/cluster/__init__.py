"""Beyond one core: many runs of a scenario (`sweep`), or one world in pieces (`run_sharded`), on Dask."""

from fsm_actors.cluster.connection import ClusterError
from fsm_actors.cluster.shards.run import run_sharded
from fsm_actors.cluster.sweeps.run import Sweep, sweep
from fsm_actors.cluster.sweeps.summary import Estimate, Group

__all__ = ["ClusterError", "Estimate", "Group", "Sweep", "run_sharded", "sweep"]
