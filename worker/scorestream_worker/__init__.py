"""The Kafka worker: consume, score, record, publish."""
