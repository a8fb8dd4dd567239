"""Load votes from the database or a table into arrays."""
