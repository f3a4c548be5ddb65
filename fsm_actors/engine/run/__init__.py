"""What a machine does with an event or a tick."""
