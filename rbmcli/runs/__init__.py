"""Training runs: output locks, checkpoints, resuming and config files."""
