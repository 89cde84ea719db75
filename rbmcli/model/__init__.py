"""The mathematics of RBMs, with no input or output."""
