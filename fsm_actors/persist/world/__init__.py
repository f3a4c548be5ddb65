"""Snapshots, digests and reloads of whole worlds. Each part of a kernel saves and loads its own state through these."""
