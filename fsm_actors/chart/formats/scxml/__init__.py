"""SCXML import: the same spec as any other chart, run by the same engine.

`elements` reads the XML, `states` makes states and rules of it, and `content` statements. `ecmascript` rewrites
each expression in the syntax of ours, and `dialect` and `values` give it ECMAScript's meaning.
"""

from fsm_actors.chart.formats.scxml.states import read_scxml

__all__ = ["read_scxml"]
