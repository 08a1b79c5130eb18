"""Geometry on arrays: cameras, factorization, clocks, bundle adjustment and the ground."""
