"""Compiled loops of least squares: arrays in, arrays out."""
