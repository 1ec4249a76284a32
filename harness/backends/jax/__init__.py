"""JAX, and through it XLA."""
