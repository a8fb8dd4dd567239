"""Hyperparameter searches for a WGAN-GP: their input, their jobs and their results."""
