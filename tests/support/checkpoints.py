"""Tiny checkpoints with rng weights."""

import torch


def create_tiny_dcgan(latent_dim=4, width=4):
    """Return the contents of a GAN zoo checkpoint that generates 16 px images."""
    rng = torch.Generator().manual_seed(0)
    shapes = {"formatLayer": (latent_dim, width), "main.convTranspose1": (width, width), "main.outlayer": (width, 3)}
    state = {f"{name}.weight": 0.3 * torch.randn(*shape, 4, 4, generator=rng) for name, shape in shapes.items()}
    for level in range(2):
        for key, value in {"running_mean": 0.0, "running_var": 1.0, "weight": 1.0, "bias": 0.0}.items():
            state[f"main.batchNorm{level}.{key}"] = torch.full((width,), value)
    return {"config": {}, "netG": state}
