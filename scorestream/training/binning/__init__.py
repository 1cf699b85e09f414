"""Cutting a variable into bins."""
