"""An actor's life: its start and end, its relations to others, its failures, and the messages that steer it."""
