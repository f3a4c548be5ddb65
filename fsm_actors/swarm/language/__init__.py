"""A chart's code as array operations. `actions` is the way in.

`expressions` and `statements` turn a checked tree into closures over a `Batch`. These call `arithmetic`, `functions`
and `draws`, which give what Python would give for each entity, errors included. `callbacks` runs the user's Python.
"""
