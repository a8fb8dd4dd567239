"""Database helpers for SQLite and PostgreSQL: locks, snapshots, bulk inserts, group commit and upgrades."""
