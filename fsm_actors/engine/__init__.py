"""Runs one machine. Synchronous, with no I/O and no event loop.

Follow an event through `run.settle.receive`: it looks up a route in the `run.program`, whose generated code
(`compile.codegen`) asks the rules and takes the step, or hands both to `run.choose` and `run.step`; then `settle` runs
what the step raised. `run.entity` is the record that all of this works on, and `run.ticking` adds time.
"""
