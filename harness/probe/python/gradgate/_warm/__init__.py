"""The fork server of docs/warm-start.md."""
