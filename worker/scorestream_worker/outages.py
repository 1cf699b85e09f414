"""The outages of the services that only a worker talks to."""

from scorestream.errors import Outage


class KafkaUnavailable(Outage):
    """The brokers cannot be reached, or cannot do what was asked just now."""


class SchemaRegistryUnavailable(Outage):
    """The Schema Registry gave no usable answer."""
