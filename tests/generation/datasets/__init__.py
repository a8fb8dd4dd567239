"""Tests of generation.datasets."""
