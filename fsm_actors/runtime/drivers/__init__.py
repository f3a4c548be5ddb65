"""The loops around the stepper: plain calls (`driver`), virtual time (`headless`) and the wall clock (`live`)."""
