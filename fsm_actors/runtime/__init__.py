"""Worlds of actors. `kernel` puts one together from these parts, each of which builds on those before it:

core      the records and flags that all parts share
mail      mailboxes, rounds and publishing
time      turns, timers and delayed mail
resources queues for units that actors hold
tasks     coroutines, and all that can be awaited
actors    starting, steering, supervising and ending an actor
stepper   the order of a tick, with no I/O
drivers   the loops that wait: plain calls, virtual time and the wall clock
space     where actors are, what they see of each other, and clones
"""
