"""Correctness checks and benchmarks for a CUDA GPU. `make gpu-check` runs them."""
