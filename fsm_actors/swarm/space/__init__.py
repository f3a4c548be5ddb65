"""A swarm in its world's space.

`presence` joins a swarm to the space and publishes its entities. A `scene` has all who can be seen as columns, whether
they are actors or entities, and `search` finds the `pairs` of those who look and those whom they see. `geometry`,
`cells` and `links` do the arithmetic of the three kinds of space, `occupancy` and `births` that of a grid's capacity.
"""
