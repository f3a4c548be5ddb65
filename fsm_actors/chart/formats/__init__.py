"""File formats. `chart.loading` is the way in for charts, and `documents` for any other YAML, JSON or TOML file.

`text` reads and decodes a file, a parser turns it into `items`, which know their lines, and `charts` writes
a spec from those with the help of a `documents.Reader`. `scxml` and `xstate` write the same spec from their formats.
"""
