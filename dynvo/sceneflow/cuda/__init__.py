"""Compiles the CUDA kernels with NVRTC, and loads and launches them through the driver."""
