"""Compiled code for tours: arrays in, arrays out."""
