"""Export a study as CSV files, tables, figures and a zip archive."""
