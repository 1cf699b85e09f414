"""Showing that the log is unaltered, and that its versions still give its decisions."""
