"""Networks that map a latent vector to an image."""
