"""The pages and endpoints that a rater's browser uses."""
