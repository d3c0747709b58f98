"""The rules and the observations, compiled with numba. Internal: use `Game` or `GameBatch`."""
