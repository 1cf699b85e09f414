"""Real Kafka and PostgreSQL on loopback, for `ops/services`, the tests and the benchmarks.

Only the standard library is used, so that this runs before anything is installed.
"""
