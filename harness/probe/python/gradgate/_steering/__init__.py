"""Changes a training on purpose, and only where the gate's settings ask for it."""
