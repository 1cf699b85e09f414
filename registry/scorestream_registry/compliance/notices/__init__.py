"""Adverse-action notices: what they say, issuing them, and their 30-day clock."""
