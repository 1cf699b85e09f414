"""A PMML model compiled for scoring, with its scale and policy."""
