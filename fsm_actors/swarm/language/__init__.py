"""Runs a chart's code as NumPy operations. `actions` is the way in.

One compiler turns a checked tree into closures over a `Batch` of entities. Its class is built up in `expressions`,
`mail`, `neighbours` and `statements`, each of which extends the one before.

The closures call `arithmetic`, `functions`, `lookups`, `draws` and `distributions`, which give what Python would give
for each entity, errors included. In a space they call `queries`, `reductions`, `layers` and `senses`. `callbacks` runs
the user's Python.
"""
