"""Keeping records for as long as the law asks, and erasing them afterwards."""
