"""States drawn from a network, or inferred by it."""
