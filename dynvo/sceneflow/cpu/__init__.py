"""Inference with `lite` on the CPU, by the kernels alone. Nothing here loads torch."""
