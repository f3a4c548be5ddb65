"""Snapshots, digests and reloads of whole worlds."""
