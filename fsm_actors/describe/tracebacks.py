"""Where in the user's own code an error was raised."""

from __future__ import annotations

import os


def users_line(error: BaseException) -> str | None:
    """`file:line` of the innermost frame that is not in this package, the standard library or an installed package."""
    import sysconfig
    import traceback

    ours = (os.path.dirname(os.path.dirname(__file__)) + os.sep, "<", *map(sysconfig.get_path, ("stdlib", "purelib")))
    places = [f"{frame.f_code.co_filename}:{line}" for frame, line in traceback.walk_tb(error.__traceback__)]
    return next((place for place in reversed(places) if not place.startswith(ours)), None)
