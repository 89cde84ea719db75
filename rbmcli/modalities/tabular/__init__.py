"""Tables whose columns each have their own type."""
