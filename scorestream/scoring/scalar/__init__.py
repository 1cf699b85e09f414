"""Scoring one application at a time."""
