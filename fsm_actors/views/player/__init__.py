"""The player: one actor in a headless world, driven by typed commands, telling why it does what it does."""
