"""Assign pairs to raters, and track each pair's votes and reservations."""
