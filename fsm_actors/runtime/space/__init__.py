"""A world's space: where its actors are (`presence`), who is near whom (`search`, `index`), and their `clones`."""
