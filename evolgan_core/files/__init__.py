"""Readers and writers of images, archives and tables. This package does not import Django."""
