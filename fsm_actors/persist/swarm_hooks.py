"""Where swarms join saving and tables. They lie above those and need NumPy, so no file here imports them.

`import fsm_actors` imports this file, which must therefore import nothing that takes time.
"""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping, Sequence
    from typing import Any

    from fsm_actors.chart.model import Model


class Swarms:
    """What lower layers need of swarms. Each part is set by the file that defines it, when that is imported."""

    cls: type | None = None
    """`Swarm`. Writing needs no more, and no import either, since no swarm can exist before its class."""
    read: "Callable[[Mapping[str, Any], Sequence[Model], object], object]"
    """Makes a swarm from what was saved, given the charts that it may have and the value that it replaces."""
    outcomes: "Callable[[Any, bool], Mapping[str, int]]"
    """How many of a swarm's entities each final state has ended, with or without those whose rows are gone."""
    host: "Model"
    """The chart of the actor that holds a swarm in a world."""
    enrol: "Callable[[Any], None]"
    """Tells the world of the swarm of such an actor, once that is restored."""
    let_go: "Callable[[Any], None]"
    """Frees the swarm of such an actor to be attached again."""
    import_all: "Callable[[], None]"
    """Imports those files. The top level of the package sets this."""

    def imported(self) -> "Swarms":
        """For reading: a snapshot may hold a swarm although the program has never imported them."""
        self.import_all()
        return self


swarms = Swarms()
