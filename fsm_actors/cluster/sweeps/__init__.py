"""One scenario, or one function, for each combination of values and each seed.

`grid` and `functions` list the runs, `run` has Dask make them, `table` keeps their rows in a file that a later sweep
goes on from, and `summary` and `plot` show what came of them.
"""
