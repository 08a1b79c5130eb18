"""A simulated football match, filmed by moving cameras, whose truth is known."""

from nodes.match.film import render
from nodes.match.match import Match

__all__ = ["Match", "render"]
