"""Tests of analytics.stats."""
