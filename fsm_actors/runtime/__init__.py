"""Worlds of actors: mail, ticks, life cycle, supervision and coroutines.

`World` and `ActorRef` are the public faces of a `kernel.Kernel` and an `actor.Actor`. A message goes
from `Actor.send` into the `post`, whose `deliver` hands it to the engine, by way of `delivery` if it needs
more than that. `schedule` makes the ticks, and a driver (`headless` or `live`) decides when both happen.
Everything here is synchronous except the drivers, `jobs` and `waits`.
"""
