"""Second thoughts on a pose network's arms and legs: candidates, features and a learned ranker."""
