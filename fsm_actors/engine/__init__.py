"""Runs one machine. Synchronous, with no I/O and no event loop.

Follow an event through `settle.receive`: it looks up a route in the `program`, whose generated code
(`codegen`) asks the rules and takes the step, or hands both to `choose` and `step`; then `settle` runs
what the step raised. `entity` is the record that all of this works on, and `ticking` adds time.
"""
