"""Saving and loading: values, machines and worlds as JSON, and fitting what was saved to a chart that has changed."""
