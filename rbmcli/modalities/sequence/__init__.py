"""Aligned protein, DNA and RNA sequences."""
