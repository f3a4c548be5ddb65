"""From a chart's model to tables of generated functions."""
