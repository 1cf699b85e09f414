"""Reading an application's features, from JSON objects or Arrow columns."""
