"""One chart over NumPy columns: a million entities by the rules of one `Machine`."""

from fsm_actors.extras import require

require("numpy", "swarm")

from fsm_actors.swarm.language.callbacks import vectorized  # noqa: E402
from fsm_actors.swarm.selection import Selection  # noqa: E402
from fsm_actors.swarm.swarm import Swarm  # noqa: E402

__all__ = ["Selection", "Swarm", "vectorized"]
