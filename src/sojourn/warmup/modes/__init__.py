"""Finding separated modes, weighing them, and tuning the kernels that cross between them."""
