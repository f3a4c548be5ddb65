"""Tools that look at charts and worlds: lint, the player and the inspector. They build on `describe`."""
