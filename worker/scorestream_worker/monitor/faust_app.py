"""A Faust app that takes its settings from us alone, and reads only committed messages."""

from collections.abc import Mapping
from typing import Any

import aiokafka
import faust
from faust.transport.drivers import aiokafka as driver

from scorestream_worker.monitor.credentials import credentials


def faust_app(group: str, kafka: Mapping[str, Any], folder: str) -> faust.App:
    """Return an app for a consumer group. `kafka` has the workers' librdkafka settings."""
    servers = str(kafka["bootstrap.servers"]).split(",")
    return _App(
        group,
        broker=[f"kafka://{server.strip().rpartition('://')[2]}" for server in servers],
        broker_credentials=credentials(kafka),
        broker_session_timeout=6,
        broker_heartbeat_interval=1,
        datadir=folder,
        # Faust would let variables such as BROKER_URL and APP_VERSION override these settings.
        env={},
        key_serializer="raw",
        value_serializer="raw",
        stream_wait_empty=False,
        table_standby_replicas=0,
        topic_allow_declare=False,
        topic_disable_leader=True,
        web_enabled=False,
    )


# Faust reads aborted transactions unless it runs transactions of its own, and has no setting for
# that. These four classes only carry the isolation level down to its Kafka client.


class _CommittedConsumerThread(driver.AIOKafkaConsumerThread):
    def _create_worker_consumer(self, transport: driver.Transport) -> aiokafka.AIOKafkaConsumer:
        consumer = super()._create_worker_consumer(transport)
        consumer._isolation_level = "read_committed"
        return consumer


class _CommittedConsumer(driver.Consumer):
    def _new_consumer_thread(self) -> driver.AIOKafkaConsumerThread:
        return _CommittedConsumerThread(self, loop=self.loop, beacon=self.beacon)


class _CommittedTransport(driver.Transport):
    Consumer = _CommittedConsumer


class _App(faust.App):
    def _new_transport(self) -> driver.Transport:
        return _CommittedTransport(self.conf.broker_consumer, self)
