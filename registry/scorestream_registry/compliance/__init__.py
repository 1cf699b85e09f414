"""Application histories, underwriters' decisions, notices and retention."""
