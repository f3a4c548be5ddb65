"""Async work: actors' coroutines (`jobs`), their outside calls (`calls`), and all that can be awaited (`waits`).

A *job* is one run of an async handler or of a state's task. `job` is its record, `jobs` decides when it goes on,
`runner` runs its function, and `cleanup` cancels it.
"""
