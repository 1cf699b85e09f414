"""The trained scorecard: its points, PMML and report."""
