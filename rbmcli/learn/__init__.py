"""Training, and computing with trained models."""
