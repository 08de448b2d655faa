"""The optimisation loop, as pure functions of an immutable state."""
