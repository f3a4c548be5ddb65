"""What a chart is: its states and rules, its data, its expressions and its file formats. Nothing here runs a chart.

The builder (`api.chart`) and the file readers (`loading`, `formats`) both write a `spec`. `build` checks that and makes
the frozen `model`. `data` describes a chart's fields. For the user's own classes it relies on `objects`,
`declarations`, `constraints` and `rebuilding`, which know about dataclasses, attrs, pydantic, SQLAlchemy and Django.
"""
