"""Asking a Schema Registry, and telling its bad days from its answers."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from uuid import UUID

from confluent_kafka.schema_registry import Schema, SchemaReference, SchemaRegistryClient
from confluent_kafka.schema_registry.error import SchemaRegistryError

from scorestream.errors import ScorestreamError
from scorestream_worker.messages.settings import ClientSettings
from scorestream_worker.outages import SchemaRegistryUnavailable

# The client would wait for ever, and retry for seconds. The worker's own loop retries.
_DEFAULTS = {"timeout": 5, "max.retries": 0}
_NUMBERS = ("timeout", "max.retries", "retries.wait.ms", "retries.max.wait.ms", "cache.capacity")
# No such subject, version or schema. A 404 with none of these codes may be a proxy's.
_NOT_FOUND = (40401, 40402, 40403)
_INCOMPATIBLE = (409, 422)


class NotFound(Exception):
    """The registry answered that it has no such thing."""


class RegistryRefusal(ScorestreamError):
    """The registry will not do this for this login, or for this subject."""


class SchemaRegistry:
    def __init__(self, settings: ClientSettings) -> None:
        """Raises within seconds if the registry is not there, or refuses the login."""
        if "@" in str(settings.get("url")):
            raise ScorestreamError(
                "[schema_registry] url must hold no login: put USER:PASSWORD in "
                "SCORESTREAM_SCHEMA_REGISTRY_BASIC_AUTH_USER_INFO"
            )
        try:
            numbers = {key: float(settings[key]) for key in _NUMBERS if key in settings}
            self._client = SchemaRegistryClient({**_DEFAULTS, **settings, **numbers})
            # A client caches by id, whichever form it was asked for.
            self._descriptors = SchemaRegistryClient({**_DEFAULTS, **settings, **numbers})
        except (ValueError, TypeError, OSError) as error:
            raise ScorestreamError(f"a [schema_registry] setting is wrong: {error}") from None
        self._check_connection()

    def schema(self, id: int | UUID, subject: str) -> tuple[Schema, dict[str, str]]:
        """Return a schema, and by name the text of all that it refers to, each after those it uses.

        Where a registry has contexts, each has its own ids, and the subject says which is meant.
        """
        references: dict[str, str] = {}
        with _asking(f"fetching schema {id}"):
            schema = self._fetch(self._client, id, subject, None)
            if schema.schema_type == "PROTOBUF":
                # Some servers refuse this form for the other types, so it cannot be asked first.
                schema = self._fetch(self._descriptors, id, subject, "serialized")
            if schema.schema_type != "JSON":
                self._gather(schema, references, set())
        return schema, references

    def id_of(
        self, subject: str, text: str, kind: str, references: Sequence[SchemaReference] = ()
    ) -> int:
        """Looks first, so that a login that may only read is enough once the schema is there."""
        schema = Schema(text, kind, list(references))
        try:
            with _asking(f"looking up our schema in {subject}"):
                return int(self._client.lookup_schema(subject, schema).schema_id or 0)
        except NotFound:
            with _asking(f"registering our schema in {subject}"):
                return self._client.register_schema(subject, schema)

    def reference_to(self, file_name: str, text: str) -> SchemaReference:
        """Return a reference to a `.proto` file, which is registered under its name if need be."""
        try:
            with _asking(f"looking up {file_name}"):
                version = self._client.get_latest_version(file_name).version
        except NotFound:
            self.id_of(file_name, text, "PROTOBUF")
            with _asking(f"looking up {file_name}"):
                version = self._client.get_latest_version(file_name).version
        return SchemaReference(file_name, file_name, version)

    def _check_connection(self) -> None:
        with _asking("checking the connection"):
            self._client.get_subjects(limit=1)

    def _fetch(
        self, client: SchemaRegistryClient, id: int | UUID, subject: str, form: str | None
    ) -> Schema:
        try:
            if isinstance(id, UUID):
                return client.get_schema_by_guid(str(id), form)
            return client.get_schema(id, subject, form)
        except SchemaRegistryError as error:
            if not isinstance(id, UUID) or error.http_status_code != 404:
                raise
            if error.error_code not in _NOT_FOUND:
                # An older registry has no GUIDs at all. If it answers otherwise, it is not down.
                client.get_subjects(limit=1)
            raise NotFound from None

    def _gather(self, schema: Schema, found: dict[str, str], begun: set[str]) -> None:
        is_protobuf = schema.schema_type == "PROTOBUF"
        client = self._descriptors if is_protobuf else self._client
        form = "serialized" if is_protobuf else None
        for each in schema.references or ():
            if each.name and each.subject and each.name not in begun:
                begun.add(each.name)
                inner = client.get_version(
                    each.subject, each.version or "latest", True, form
                ).schema
                self._gather(inner, found, begun)
                found[each.name] = inner.schema_str or ""


@contextmanager
def _asking(doing: str) -> Iterator[None]:
    """The server's and the HTTP library's own words are left out: they may quote a credential."""
    try:
        yield
    except NotFound:
        raise
    except SchemaRegistryError as error:
        status = error.http_status_code
        if error.error_code in _NOT_FOUND:
            raise NotFound from None
        refused = f"the Schema Registry refused while {doing} (HTTP {status})"
        if status in (401, 403):
            raise RegistryRefusal(
                f"{refused}: check [schema_registry] basic.auth.user.info, and that login's rights"
            ) from None
        if status in _INCOMPATIBLE:
            raise RegistryRefusal(
                f"{refused}: the subject has a schema that ours cannot follow, or is read-only. "
                "Check [messages] output, or publish to another topic"
            ) from None
        raise _outage(doing, f"HTTP {status}") from None
    except Exception as error:
        # The connection, TLS, a token's endpoint, or an answer that is not the API's.
        raise _outage(doing, type(error).__name__) from None


def _outage(doing: str, cause: str) -> SchemaRegistryUnavailable:
    return SchemaRegistryUnavailable(
        f"the Schema Registry failed while {doing}: {cause}. Check that it is up, and "
        "[schema_registry] url and ssl.ca.location"
    )
