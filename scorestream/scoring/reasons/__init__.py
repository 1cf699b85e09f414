"""Reason codes: their baselines, ranking and wording."""
