"""Tests of generation.jobs."""
