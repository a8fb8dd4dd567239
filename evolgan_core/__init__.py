"""Infrastructure that every app shares: errors, file formats, database helpers and storage."""
