"""Model versions and the history of what is live."""
