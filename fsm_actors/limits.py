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
