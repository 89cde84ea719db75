"""The CUDA backend. Only `backend`, `context`, `compiler` and `cublas` need CuPy and a driver."""
