"""What the command `fsm-actors durable` needs beyond a world's public calls. Nothing in here writes."""
