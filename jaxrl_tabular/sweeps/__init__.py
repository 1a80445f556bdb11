"""Grids of settings, and their labelled results."""
