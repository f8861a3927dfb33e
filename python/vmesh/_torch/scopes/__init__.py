"""Code that becomes a region: the body of a vmap, a local_map, a branch or a loop."""
