"""Numerical methods that know nothing of RBMs."""
