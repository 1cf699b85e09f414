"""A stand-in for a Schema Registry: the part of its REST API that clients use, over real HTTP."""

import base64
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit
from uuid import UUID


class StandIn(ThreadingHTTPServer):
    """`failure` is a status to answer everything with. `login` is the USER:PASSWORD to demand."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.schemas, self.subjects, self.requests = [], {}, []
        self.failure = self.login = None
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

    def answer(self, method, path, form, body):
        match method, path:
            case "GET", ["subjects"]:
                return 200, list(self.subjects)
            case "GET", ["schemas", "ids", id]:
                return self._schema(int(id), form)
            case "GET", ["schemas", "guids", guid]:
                return self._schema(UUID(guid).int, form)
            case "POST", ["subjects", subject, "versions"]:
                return self._add(subject, body)
            case _, ["subjects", subject, *_] if subject not in self.subjects:
                return _error(40401, "Subject not found")
            case "GET", ["subjects", subject, "versions", version]:
                return self._version(subject, int(version), form)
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
        # A server gives Protobuf as .proto text, unless it is asked for the descriptor.
        return 200, entry | ({"schema": 'syntax = "proto3";'} if is_protobuf and not form else {})


def _error(code, message):
    return int(str(code)[:3]), {"error_code": code, "message": message}


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, url = self.server, urlsplit(self.path)
        server.requests.append(url.path)
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "null")
        given = self.headers.get("Authorization", "").removeprefix("Basic ")
        if server.failure:
            status, answer = server.failure, "<html>A proxy's page</html>"
        elif server.login and base64.b64decode(given).decode() != server.login:
            status, answer = _error(401, f"Unauthorized: {base64.b64decode(given).decode()}")
        else:
            form = parse_qs(url.query).get("format", [None])[0]
            path = list(map(unquote, url.path[1:].split("/")))
            status, answer = server.answer(self.command, path, form, body)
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
