"""Algorithms: hyperparameters, plus the order in which they act and update."""
