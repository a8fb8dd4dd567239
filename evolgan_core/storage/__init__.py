"""Storage backends (file system and S3), and helpers for the files in them."""
