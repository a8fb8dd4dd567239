"""Tests of generation.training."""
