"""The checked calls, and the steps between frames and kernels."""
