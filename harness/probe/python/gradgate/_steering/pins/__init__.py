"""Gives a run the reference's weights and rows, and the same noise in every layout (docs/reference/pinning.md)."""
