"""What actors and swarms agree on about space. It knows neither, and needs no NumPy.

`shapes` defines position, distance and wrapping; `layers` holds the values of a grid's cells; and `members` says how
one entity appears to another, and how a swarm joins a world's space. `runtime.space` keeps a world's own index.
"""
