"""Kafka clients: consuming, publishing, offsets and topics."""
