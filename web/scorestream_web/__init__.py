"""Decisions over HTTP, and the web console. Both need the `web` extra."""
