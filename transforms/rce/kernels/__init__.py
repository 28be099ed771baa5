"""Exact searches among points and spheres, compiled.

`distance` sets every radius and decides every hit. All else avoids calling it: a
bounding volume hierarchy rules out most pairs, and a Float32 filter settles the rest,
32 at a time, unless a pair is within rounding error of a boundary.
"""
