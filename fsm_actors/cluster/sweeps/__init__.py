"""One scenario for each combination of values and each seed.

`grid` lists the runs, `run` has Dask make them, `table` keeps their rows in a file that a later sweep goes on
from, and `summary` and `plot` show what came of them.
"""
