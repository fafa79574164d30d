"""The fork server of docs/reference/warm-start.md."""
