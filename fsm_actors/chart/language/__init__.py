"""The insides of the expression language. `chart.expressions` is the way in.

At load, `syntax` parses a text, and `translator`, `calls`, `operators`, `neighbours` and `names` rewrite it as Python.
Nothing of the user's text is copied through: what they do not know how to write is refused. What cannot be
decided at load is left to the helpers in `sizes`, `access`, `owners` and `functions`, which that source calls.
"""
