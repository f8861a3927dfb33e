"""Autograd's tape: what lies on it, and how a compiled call becomes a step of it."""
