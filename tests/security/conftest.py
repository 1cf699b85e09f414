"""A broker that demands SCRAM over TLS and checks ACLs, and a PostgreSQL that demands TLS."""

import re
import secrets

import pytest
from confluent_kafka import admin

from ops.local import folder
from ops.local.kafka import Kafka
from ops.local.postgres import Postgres
from ops.local.process import NotInstalled
from tests.support import ROOT
from tests.support.cards import card
from tests.support.estate import Estate, wait_until

# The tests' own clients use the listener without a login.
AUTHORIZER = {
    "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
    "super.users": "User:ANONYMOUS",
}
RESOURCES = {"Topic": "TOPIC", "Group": "GROUP", "TransactionalId": "TRANSACTIONAL_ID"}


def documented_acls():
    """Each right in the manual's table, as (login, operation, resource, name)."""
    row = rf"^\| (\w+) \| ([\w, ]+) \| ({'|'.join(RESOURCES)}) \| (.+) \|$"
    text = (ROOT / "docs/security.md").read_text()
    return [
        (login, operation, resource, name.strip("`"))
        for login, operations, resource, names in re.findall(row, text, re.MULTILINE)
        for operation in operations.split(", ")
        for name in names.split(", ")
    ]


class SecureEstate(Estate):
    def __init__(self, home, kafka, database, prefix):
        super().__init__(home, database, kafka.bootstrap_servers, prefix, partitions=1)
        self.kafka, self.prefix, self.password = kafka, prefix, secrets.token_hex(16)
        self.admin = admin.AdminClient(self.cluster.client)
        (home / "password").write_text(self.password + "\n")

    def login(self, name, without=None, prefix=None):
        """The environment of a new Kafka user with the manual's rights for `name`, less one."""
        user, prefix = f"{name}-{secrets.token_hex(4)}", prefix or self.prefix
        how = admin.ScramCredentialInfo(admin.ScramMechanism.SCRAM_SHA_512, 4096)
        credential = admin.UserScramCredentialUpsertion(user, how, self.password.encode())
        self.admin.alter_user_scram_credentials([credential])[user].result()
        bindings = [
            _binding(user, operation, resource, prefix + target)
            for login, operation, resource, target in documented_acls()
            if login == name and (resource, target) != without
        ]
        for created in self.admin.create_acls(bindings).values():
            created.result()
        last = admin.AclBindingFilter(*_parts(bindings[-1]))
        wait_until(lambda: self.admin.describe_acls(last).result())
        settings = self.kafka.secure_client_settings | {"sasl.username": user}
        del settings["sasl.password"]
        settings["sasl.password.file"] = str(self.folder / "password")
        names = {key: "SCORESTREAM_KAFKA_" + key.replace(".", "_").upper() for key in settings}
        environment = {names[key]: value for key, value in settings.items()}
        return environment | {"SCORESTREAM_TOPICS_PREFIX": prefix}


def _parts(binding):
    names = "restype name resource_pattern_type principal host operation permission_type"
    return [getattr(binding, name) for name in names.split()]


def _binding(user, operation, resource, name):
    pattern = "PREFIXED" if name.endswith("*") else "LITERAL"
    return admin.AclBinding(
        RESOURCES[resource], name.rstrip("*"), pattern, f"User:{user}", "*", operation, "ALLOW"
    )


@pytest.fixture(scope="session")
def secure_servers():
    with folder.temporary() as home:
        try:
            kafka = Kafka.launch(home / "kafka", secure=True, settings=AUTHORIZER)
            yield kafka, Postgres.launch(home / "postgres", tls=True)
        except NotInstalled as error:
            pytest.skip(str(error))


@pytest.fixture
def lender(secure_servers, tmp_path, prefix):
    kafka, postgres = secure_servers
    estate = SecureEstate(tmp_path, kafka, postgres.create_database(), prefix)
    estate.release("loan", card())
    yield estate
    del estate.admin
