"""Every limit on input, in one place. `docs/limits.md` states them for users."""

from typing import Final

FILE_BYTES: Final = 16 * 1024 * 1024
"""The size of one chart or scenario file."""

NESTING: Final = 64
"""Levels of states, of includes, and of containers inside a value."""

STATES: Final = 100_000
"""States in one chart, once its includes are expanded."""

ACTORS: Final = 10_000_000
"""Living actors in one world."""

STEPS: Final = 1_000
"""Steps that a machine may take without coming to rest (the default of `max_steps`)."""

FRAMES: Final = 16
"""Frames on one stack (the default of `max_frames`)."""

DEFERRED: Final = 10_000
"""Events that one machine may keep (the default of `max_deferred`)."""

SHORTEST_PERIOD: Final = 1e-5
"""Seconds between two beats of an `every`."""

LONGEST_DURATION: Final = 1e12
"""Seconds in any duration."""

EXPRESSION_LENGTH: Final = 10_000
"""Characters in one expression or statement."""

EXPRESSION_TERMS: Final = 2_000
"""Names, values and operations in one expression or statement, once its named conditions are filled in."""

VALUE_SIZE: Final = 100_000
"""Items, at any depth, in a value that an expression makes. Ten characters of text count as one item."""

DATA_SIZE: Final = 10_000_000
"""Items in all the fields and modes of one machine, and in all that one expression makes on its way."""

MAIL_SIZE: Final = 10_000_000
"""Items, counted as for `VALUE_SIZE`, in all the events that wait in one world or in one lone machine."""

INTEGER_BITS: Final = 1_024
"""Bits in a whole number that an expression makes."""

DOCUMENT_VALUES: Final = 2_000_000
"""Keys and values in one chart or scenario file, once its aliases are expanded."""

LIMIT_FACTOR: Final = 1_000
"""How many times their defaults a chart file may set `steps`, `frames` and `deferred` to."""

LOOP_TURNS: Final = 10_000
"""Turns of one SCXML `<foreach>`, those of the loops inside it included."""

FIELDS: Final = 2_000
"""Data fields that one chart file declares."""

PICTURE_PARTS: Final = 5_000
"""States and arrows in an SVG or PNG. An arrow counts once for each column of states that it spans."""

CALL_THREADS: Final = 256
"""Plain functions that one world runs at a time through `me.call`. Further calls wait their turn."""

SWARM_SIZE: Final = 100_000_000
"""Entities in one swarm."""

SWARM_CLONE_BYTES: Final = 256 * 1024 * 1024
"""Memory for the rows of a swarm, beyond which `clone` adds none."""

SWARM_IDS: Final = 250_000_000_000
"""Entities that one swarm can ever have had."""

SWARM_CHOICES: Final = 256
"""Choices of one enum field in a swarm."""

CACHED_KERNELS: Final = 4000
"""Pieces of compiled swarms' code that are kept on disk. Beyond that, the oldest are deleted."""

SWARM_TIME: Final = 6e9
"""Seconds that a swarm's clock can count: 190 years."""

REQUEST_BYTES: Final = 64 * 1024
"""The size of one request to the inspector."""

ENDED_ACTORS: Final = 1_000
"""Actors that have ended, and that the inspector can still open. It keeps the latest."""

ENDED_IN_RECORDING: Final = 20_000
"""The same, for a recording."""

LIFE_STEPS: Final = 200_000
"""Steps of one actor on the inspector's timeline. Of more, it shows the first."""

BREAKPOINTS: Final = 20
"""States on which the inspector pauses a run."""

MAP_POINTS: Final = 20_000
"""Actors on the inspector's map, and members of swarms. Of more, it shows a random sample."""

MAP_CELLS: Final = 40_000
"""Cells of a layer that the inspector's map shades at one time. Of more in view, it shows some rows and columns."""

MAP_LINKS: Final = 100_000
"""Links of a network on the inspector's map, and nodes. Of a larger network, it shows the first nodes."""

TABLE_BYTES: Final = 256 * 1024 * 1024
"""The size of one table of events, or of a population."""

EVENTS: Final = 5_000_000
"""Events in one scenario, and the messages that its events make at one time."""

SAMPLES: Final = 1_000_000
"""Rows that `run --out` and `--plot` take of one run."""

SHARDS: Final = 1_024
"""Shards of one world."""

SWEEP_RUNS: Final = 1_000_000
"""Runs in one sweep."""

RECORDING_PART: Final = 1024 * 1024 * 1024
"""Bytes in one snapshot, or one stretch of the log, of a recording, once it is unpacked."""

SPAN_TEXT: Final = 4096
"""Characters of an event's name, and of its payload, on a span."""

COORDINATE: Final = 1e15
"""The size of `x` or `y`, and of a side of a space."""

GRID_VALUES: Final = 50_000_000
"""Cells of a grid, times its layers. A capacity counts as a layer."""

CELL_TEXT: Final = 100
"""Characters in one cell of a layer."""

EDGES: Final = 10_000_000
"""Edges of a network."""

NEIGHBOURS: Final = 100_000
"""Entities that one search may find."""

SENSED: Final = 5_000_000
"""Entities that all the states with `sense` in one world have in sight, added up."""

CLONES: Final = 1_000_000
"""Living actors that `clone` has made in one world. One counts once more for each hundred items in its data."""

DURABLE_NAME_BYTES: Final = 1_000
"""The name of a durable actor or of its chart, and a `once` key, in UTF-8."""

DURABLE_EVENT_BYTES: Final = 1024 * 1024
"""One event, reply or task's result in a durable world, as JSON."""

DURABLE_ACTOR_BYTES: Final = 16 * 1024 * 1024
"""One durable actor as JSON, and all the mail that it sends for one event."""

DURABLE_TASKS: Final = 10_000
"""Tasks that one durable world runs at a time. Further ones wait, or go to another world."""
