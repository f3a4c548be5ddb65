"""Async work: actors' coroutines (`jobs`), their outside calls (`calls`), and all that can be awaited (`waits`)."""
