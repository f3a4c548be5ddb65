"""How many cases the seeded tests try. `pytest --effort 4` tries four times as many, and runs the `long` tests too."""

EFFORT = 1  # conftest.py sets it before any test is imported


def scaled(cases):
    return cases * EFFORT
