"""The measures that reports show: bands, discrimination, drift and stability."""
