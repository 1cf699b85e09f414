"""Avro, Protobuf and JSON Schema, by way of a Schema Registry. Needs the `schema-registry` extra.

Each format is turned into JSON on the way in, and from JSON on the way out. So every message meets
the same checks, and what is scored is exactly what the audit log stores.
"""
