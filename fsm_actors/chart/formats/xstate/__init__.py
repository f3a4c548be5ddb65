"""XState import: the same spec as any other chart, run by the same engine.

`keys` tells a machine of XState from a chart file, and which version it is for. `states` makes states and rules of
it, `targets` works out what each transition leaves, `code` calls the bindings, and `invoking` starts work.
`running` has what those call at run time. The few rules of XState that a spec cannot state are in
`engine/run/xstate.py`.
"""
