"""The process supervisor, and the commands that start processes: serve, worker, demo and seed."""
