"""CUDA-only optimisations: graphs and fused kernels."""
