"""Enrolment, scheduling, trials, votes and the rating page."""
