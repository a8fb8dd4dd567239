"""Seeding: derive a design from a specification, validate it and store it as a wave."""
