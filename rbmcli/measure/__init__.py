"""Figures that say how well a network describes data."""
