"""Fitting the regression and selecting its variables."""
