"""What a PMML file means: its fields, expressions and models, evaluated on NumPy columns."""
