"""The study specification: its schema and its TOML form."""
