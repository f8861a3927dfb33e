"""Batched, sharded tensors. The package has no public API yet."""
