"""Data only: `schemas/` has the JSON and Avro schemas of the messages on the Kafka topics."""
