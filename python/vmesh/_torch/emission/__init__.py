"""Writes a graph as the text of a module."""
