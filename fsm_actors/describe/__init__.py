"""Puts charts and machines into words and pictures: explanations, diagrams, and what a notebook shows.

Nothing here changes a chart, and users' text stays text in whatever is written.
"""
