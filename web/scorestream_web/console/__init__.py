"""`scorestream console`: pages over the registry's Python API, under each person's own login."""
