"""A swarm in its world's space.

- `joining` checks that a swarm suits a space. `presence` then holds its positions, and publishes them to the others.
- `moves` grants or refuses new positions. `occupancy`, `births` and `free_cells` serve a grid with a capacity.
- A `scene` has everyone who can be seen, actors and entities alike, as columns. It is made of `groups`.
- `search` finds `pairs` of neighbours in a scene, with the arithmetic of `geometry`, `cells` and `links`.
- `sight` and `sight_events` serve states with `sense`.
"""
