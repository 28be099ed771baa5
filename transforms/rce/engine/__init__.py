"""The steps between frames of prototypes and the kernels."""
