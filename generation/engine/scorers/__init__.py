"""Networks that map an image to a quality score."""
