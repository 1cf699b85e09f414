"""Watching live versions: windows, alerts and metrics. Only `app` needs Faust."""
