"""The parts of `fsm-actors run`, imported only when it runs."""
