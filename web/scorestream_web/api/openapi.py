"""The API's OpenAPI document, with each live model's inputs typed."""

from collections.abc import Mapping
from importlib.metadata import version

from scorestream.scoring import Model
from scorestream_worker.messages.model_schemas import Schema, json_schema, published_schema

_REFUSALS = {
    "400": "The Host header, or a query parameter, is not allowed.",
    "401": "The token is missing or wrong.",
    "500": "A stored record cannot be read. The server's log says why.",
    "503": "An outage, or too many requests. Send the same request again after Retry-After.",
}
_REFUSED_APPLICATIONS = {
    "408": "The body came too slowly.",
    "410": "This event has been erased.",
    "413": "The body is too large.",
    "415": "The body is not JSON.",
}
_DEAD_LETTERS = {
    "404": "No version of the model is deployed.",
    "409": "This event_id was decided on other inputs. Send a correction under a new one.",
    "422": "The application cannot be scored. It is on record as a dead letter.",
}


def openapi(models: Mapping[str, Model], has_token: bool) -> Schema:
    """Return the document for these live models, by name."""
    dead_letter = published_schema("dead-letter")
    dead_letter["properties"]["source"] = {"type": "null", "description": "Only Kafka has one."}
    schemas = {
        "Decision": published_schema("decision"),
        "DeadLetter": dead_letter,
        "Refusal": {
            "type": "object",
            "required": ["error"],
            "properties": {"error": dead_letter["properties"]["error"]},
        },
    }
    paths = {}
    for name, model in models.items():
        schemas[f"Application-{name}"] = json_schema(name, model)
        paths[f"/v1/models/{name}/decisions"] = {"post": _decide(name)}
        paths[f"/v1/models/{name}/decisions/{{event_id}}"] = {"get": _find(name)}
        paths[f"/v1/models/{name}/applications/{{application_id}}"] = {"get": _final(name)}
    return {
        "openapi": "3.1.0",
        "info": {"title": "scorestream", "version": version("scorestream")},
        "paths": paths,
        "security": [{"token": []}] if has_token else [],
        "components": {
            # OpenAPI 3.1 has a dialect of its own, in which our schemas mean the same.
            "schemas": {
                name: {key: value for key, value in schema.items() if key != "$schema"}
                for name, schema in schemas.items()
            },
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _decide(name: str) -> Schema:
    return {
        "operationId": f"decide-{name}",
        "summary": f"Decide an application with {name}. Each event_id is decided once.",
        "requestBody": {"required": True, "content": _content(f"Application-{name}")},
        "responses": {
            **_responses({"200": "The decision, which is on record."}, "Decision"),
            **_responses(_DEAD_LETTERS, "DeadLetter"),
            **_responses(_REFUSALS | _REFUSED_APPLICATIONS, "Refusal"),
        },
    }


def _find(name: str) -> Schema:
    event_id = {"name": "event_id", "in": "path", "required": True, "schema": {"type": "string"}}
    return {
        "operationId": f"find-{name}",
        "summary": f"Fetch a decision of {name}, whether it came by HTTP or by Kafka.",
        "parameters": [event_id],
        "responses": {
            **_responses({"200": "The event's decision, even if replaced."}, "Decision"),
            **_responses(_REFUSALS | {"404": "There is no such decision."}, "Refusal"),
        },
    }


def _final(name: str) -> Schema:
    text = {"type": "string"}
    refusals = {
        "404": "No decision stands on this application.",
        "409": "Several people have their own decisions on it. Give applicant_id.",
    }
    return {
        "operationId": f"final-{name}",
        "summary": f"Fetch the decision of {name} that stands on an application now.",
        "parameters": [
            {"name": "application_id", "in": "path", "required": True, "schema": text},
            {"name": "applicant_id", "in": "query", "required": False, "schema": text},
        ],
        "responses": {
            **_responses({"200": "The latest decision, or an underwriter's."}, "Decision"),
            **_responses(_REFUSALS | refusals, "Refusal"),
        },
    }


def _responses(descriptions: Mapping[str, str], schema: str) -> Schema:
    return {
        status: {"description": description, "content": _content(schema)}
        for status, description in descriptions.items()
    }


def _content(schema: str) -> Schema:
    return {"application/json": {"schema": {"$ref": f"#/components/schemas/{schema}"}}}
