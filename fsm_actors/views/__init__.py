"""Ways to look at charts and machines: lint, diagrams, explanations, the player and the inspector.

Nothing here changes a chart, and users' text stays text in whatever is written.
"""
