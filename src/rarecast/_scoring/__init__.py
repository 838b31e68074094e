"""The frozen model and its kernels."""
