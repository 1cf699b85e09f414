"""`scorestream demo`: the real worker and monitor, on an embedded Kafka cluster and SQLite."""
