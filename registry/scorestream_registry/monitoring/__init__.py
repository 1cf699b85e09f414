"""Stored tallies, alerts and loan outcomes, from which monitoring reports are made."""
