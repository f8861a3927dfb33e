"""Runs a function on fake tensors, and captures its ops and what it does to Python's state."""
