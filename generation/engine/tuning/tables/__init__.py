"""A WGAN-GP for tables: column encoding, privacy filters, networks, fitness and the model file."""
