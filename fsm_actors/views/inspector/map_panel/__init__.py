"""What the map shows: the space as a background, a marker for each actor, and what the chosen one senses."""
