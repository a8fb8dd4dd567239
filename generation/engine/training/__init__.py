"""Train a generator on photographs."""
