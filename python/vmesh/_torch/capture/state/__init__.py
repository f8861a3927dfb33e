"""Watches what a traced function reads of Python's state, and what it writes to it.

docs/tracing.md has the design. Nothing here knows of graphs or programs.
"""
