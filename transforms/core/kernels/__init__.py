"""Compiled code that all families share, and every use of numba's internals."""
