"""The tuned CPU backend. `kernels` is imported only when something must be compiled."""
