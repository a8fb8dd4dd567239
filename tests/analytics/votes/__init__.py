"""Tests of analytics.votes."""
