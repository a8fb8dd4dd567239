"""Named generators: their registry, loading and sample images."""
