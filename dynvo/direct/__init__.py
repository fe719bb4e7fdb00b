"""Direct alignment: the frame pyramid, its samples, and the one solver."""
