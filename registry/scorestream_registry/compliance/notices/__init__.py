"""Notices: what their letters say, issuing and mailing them, and their 30-day clock."""
