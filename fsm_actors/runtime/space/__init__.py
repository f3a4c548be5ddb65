"""A world's space: where its actors are (`tracker`), who is near whom (`search`, `index`), and their `clones`."""
