"""What counts as a tie, in a chain and in a finished search alike."""

ROUNDING = 1e-9
"""Objectives that differ by less than this share are tied."""
