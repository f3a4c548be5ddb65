"""Checkpoints in memory: what each mutable object of a world held, to be put back into that same object."""
