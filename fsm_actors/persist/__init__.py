"""Saving and loading: values, machines and worlds as JSON, and migrating what was saved to a chart that has changed."""
