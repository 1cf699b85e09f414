"""Schema Registries for tests: a real one, and a stand-in for what that one cannot be made to do.

The stand-in fails on demand, asks for a login, counts requests, and has Confluent's GUIDs, contexts
and rules. It also takes schemas that a real server would refuse.
"""

import base64
import json
import secrets
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit
from uuid import UUID

from confluent_kafka.schema_registry import Schema, SchemaReference, SchemaRegistryClient


class RealRegistry:
    """One test's use of the Apicurio server that all tests share."""

    def __init__(self, server):
        self.url = server.url
        self.prefix = f"test-{secrets.token_hex(4)}-"

    def register(self, subject, schema, kind="AVRO", references=()):
        """Register under this test's prefix, and return the schema's id."""
        text = schema if isinstance(schema, str) else json.dumps(schema)
        listed = [SchemaReference(**each) for each in references]
        client = SchemaRegistryClient({"url": self.url})
        return client.register_schema(self.prefix + subject, Schema(text, kind, listed))


class StandIn(ThreadingHTTPServer):
    """`failure` is a status to answer everything with. `login` is the USER:PASSWORD to demand."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.prefix = ""
        self.schemas = []
        self.subjects = {}
        self.requests = []
        self.contexts = {}
        """For a subject in a context of its own, the id here of each id there."""
        self.failure = None
        self.login = None
        self.read_only = False

    def register(self, subject, schema, kind="AVRO", **more):
        """Return the schema's id."""
        entry = {"schema": schema if isinstance(schema, str) else json.dumps(schema), **more}
        entry |= {} if kind == "AVRO" else {"schemaType": kind}
        if entry not in self.schemas:
            self.schemas.append(entry)
        id, versions = self.schemas.index(entry) + 1, self.subjects.setdefault(subject, [])
        if id not in versions:
            versions.append(id)
        return id

    def answer(self, method, path, query, body):
        form = query.get("format")
        match method, path:
            case "GET", ["subjects"]:
                return 200, list(self.subjects)
            case "GET", ["schemas", "ids", id]:
                in_context = self.contexts.get(query.get("subject"), {})
                return self._schema(in_context.get(int(id), int(id)), form)
            case "GET", ["schemas", "guids", guid]:
                return self._schema(UUID(guid).int, form)
            case "POST", ["subjects", subject, "versions"]:
                return self._add(subject, body)
            case _, ["subjects", subject, *_] if subject not in self.subjects:
                return _error(40401, "Subject not found")
            case "GET", ["subjects", subject, "versions", version]:
                number = len(self.subjects[subject]) if version == "latest" else int(version)
                return self._version(subject, number, form)
            case "POST", ["subjects", subject]:
                texts = [self.schemas[id - 1]["schema"] for id in self.subjects[subject]]
                if body["schema"] not in texts:
                    return _error(40403, "Schema not found")
                return self._version(subject, texts.index(body["schema"]) + 1, "serialized", False)
        return _error(404, "HTTP 404 Not Found")

    def _add(self, subject, body):
        kind = body.get("schemaType", "AVRO")
        if self.read_only:
            return _error(40301, "User is denied operation Write")
        earlier = [self.schemas[id - 1] for id in self.subjects.get(subject, [])]
        if any(each.get("schemaType", "AVRO") != kind for each in earlier):
            return _error(409, "Schema being registered is incompatible with an earlier schema")
        references = {"references": body["references"]} if body.get("references") else {}
        id = self.register(subject, body["schema"], kind, **references)
        return 200, {"id": id, "guid": str(UUID(int=id))}

    def _version(self, subject, version, form, strict=True):
        if not 0 < version <= len(self.subjects[subject]):
            return _error(40402, "Version not found")
        id = self.subjects[subject][version - 1]
        status, found = self._schema(id, form, strict)
        return status, found | {"subject": subject, "version": version, "id": id}

    def _schema(self, id, form, strict=True):
        if not 0 < id <= len(self.schemas):
            return _error(40403, "Schema not found")
        entry = self.schemas[id - 1]
        is_protobuf = entry.get("schemaType") == "PROTOBUF"
        if form and strict and not is_protobuf:
            return _error(500, "Format not supported")
        # Confluent's server gives a descriptor only when it is asked for one.
        hides_descriptor = is_protobuf and not form and "syntax" not in entry["schema"]
        return 200, entry | ({"schema": 'syntax = "proto3";'} if hides_descriptor else {})


def _error(code, message):
    return int(str(code)[:3]), {"error_code": code, "message": message}


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        url = urlsplit(self.path)
        server.requests.append(url.path)
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "null")
        given = self.headers.get("Authorization", "").removeprefix("Basic ")
        if server.failure:
            status, answer = server.failure, "<html>A proxy's page</html>"
        elif server.login and base64.b64decode(given).decode() != server.login:
            status, answer = _error(401, f"Unauthorized: {base64.b64decode(given).decode()}")
        else:
            query = dict(parse_qsl(url.query))
            path = list(map(unquote, url.path[1:].split("/")))
            status, answer = server.answer(self.command, path, query, body)
        self.send_response(status)
        self.send_header("Content-Type", "application/vnd.schemaregistry.v1+json")
        self.end_headers()
        self.wfile.write((answer if server.failure else json.dumps(answer)).encode())

    do_POST = do_GET

    def log_message(self, *_):
        pass


@contextmanager
def running_registry():
    with StandIn() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
