"""The estimators of two papers: a mixture of parts, and an upper-body model for close-ups."""
