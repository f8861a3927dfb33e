"""Emits a graph whose sizes vary for fixed sizes that are larger. docs/tracing.md has the design."""
