"""The model registry and the audit log, in PostgreSQL or SQLite."""
