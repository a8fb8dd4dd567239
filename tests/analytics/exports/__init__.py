"""Tests of analytics.exports."""
