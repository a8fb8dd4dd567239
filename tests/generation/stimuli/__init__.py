"""Tests of generation.stimuli."""
