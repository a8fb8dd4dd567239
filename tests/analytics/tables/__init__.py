"""Tests of analytics.tables."""
