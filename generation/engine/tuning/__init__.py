"""A genetic search over the hyperparameters of a WGAN-GP (Tammaro 2021), for tables and for photographs."""
