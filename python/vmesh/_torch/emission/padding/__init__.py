"""Emits a graph whose sizes vary for larger, fixed ones. docs/tracing.md has the design."""
