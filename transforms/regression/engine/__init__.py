"""The checked call, and the steps between frames and kernels."""
