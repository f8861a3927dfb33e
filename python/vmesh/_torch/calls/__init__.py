"""A call of a compiled function: its guards, its program, its writes and its backward."""
