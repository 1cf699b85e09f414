"""The hash chains that make the audit log tamper-evident."""
