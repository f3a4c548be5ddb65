"""SCXML import: the same spec as any other chart, run by the same engine.

`elements` reads the XML, `states` makes states and rules of it, and `content` statements. `ecmascript` and
`scripts` rewrite expressions and scripts in the syntax of ours, and `dialect`, `values` and `library` give them
ECMAScript's meaning. `invoking` reads `<invoke>`, and `running` has what it and `<send>` do when the chart runs.
"""

from fsm_actors.chart.formats.scxml.states import read_scxml

__all__ = ["read_scxml"]
