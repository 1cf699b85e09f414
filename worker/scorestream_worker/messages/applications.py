"""Checking that a JSON object in our own shape is an application."""

from contextlib import suppress
from operator import attrgetter

import msgspec

from scorestream.errors import InvalidApplication
from scorestream_registry.audit.batch import (
    MAX_ID_CHARACTERS,
    YEARS,
    Applicant,
    Application,
    submission_time,
)
from scorestream_worker.messages.strict_json import JsonObject, JsonValue, check_value

_REQUIRED_IDS = ("event_id", "application_id", "model")
_OPTIONAL_IDS = ("applicant_id", "language")


def to_applications(documents: list[JsonObject]) -> list[Application]:
    """Return an application for each document, or raise InvalidApplication for the first fault."""
    try:
        applications = msgspec.convert(documents, list[Application])
    except msgspec.ValidationError:
        return list(map(_field_by_field, documents))
    feature_types = set(map(type, map(attrgetter("features"), applications)))
    if feature_types == {dict} and has_plausible_times(applications):
        return applications
    return list(map(_field_by_field, documents))


def has_plausible_times(applications: list[Application]) -> bool:
    times = filter(None, map(attrgetter("submitted_at"), applications))
    return all(moment.year in YEARS for moment in times)


def readable_parts(document: JsonObject) -> Application:
    """Return all that a notice would need, should an underwriter decline a refused application.

    An id that cannot be read is blank.
    """
    application = Application("", "", "", {})
    for name in (*_REQUIRED_IDS, *_OPTIONAL_IDS):
        with suppress(InvalidApplication):
            setattr(application, name, _id(document, name) or "")
    with suppress(InvalidApplication):
        application.submitted_at = submission_time(document.get("submitted_at"))
    with suppress(InvalidApplication):
        check_value(document.get("credit_report"))
        application.credit_report = _credit_report(document)
    with suppress(InvalidApplication):
        check_value(document.get("applicants"))
        application.applicants = _applicants(document)
    return application


def _field_by_field(document: JsonObject) -> Application:
    """Accept an integer id, a blank optional field and a plain date, and name any fault."""
    ids = {name: _id(document, name) for name in (*_REQUIRED_IDS, *_OPTIONAL_IDS)}
    features = document.get("features")
    for name in _REQUIRED_IDS:
        if ids[name] is None:
            raise InvalidApplication("missing_field", name, f"the message has no {name}")
    if features is None:
        raise InvalidApplication("missing_field", "features", "the message has no features")
    if type(features) is not dict:
        raise InvalidApplication("invalid_field", "features", "features must be an object")
    return Application(
        event_id=ids["event_id"] or "",
        application_id=ids["application_id"] or "",
        model=ids["model"] or "",
        features=features,
        applicant_id=ids["applicant_id"],
        language=ids["language"],
        credit_report=_credit_report(document),
        submitted_at=submission_time(document.get("submitted_at")),
        applicants=_applicants(document),
    )


def _id(document: JsonObject, name: str) -> str | None:
    value = document.get(name)
    if value is None or value == "":
        return None
    text = str(value) if type(value) is int and abs(value) < 10**MAX_ID_CHARACTERS else value
    if not isinstance(text, str) or len(text) > MAX_ID_CHARACTERS or "\0" in text:
        message = f"{name} must be text of at most {MAX_ID_CHARACTERS} characters"
        raise InvalidApplication("invalid_field", name, message)
    return text


def _credit_report(document: JsonObject) -> JsonObject | list[JsonObject] | None:
    report: JsonObject | list[JsonObject] | None = document.get("credit_report")
    if report is None or type(report) is dict or _is_list_of_objects(report):
        return report
    message = "credit_report must be an object, or a list of objects"
    raise InvalidApplication("invalid_field", "credit_report", message)


def _applicants(document: JsonObject) -> list[Applicant] | None:
    people = document.get("applicants")
    if people is None:
        return None
    if not _is_list_of_objects(people):
        message = "applicants must be a list of objects"
        raise InvalidApplication("invalid_field", "applicants", message)
    return list(map(_applicant, people))


def _applicant(person: JsonObject) -> Applicant:
    applicant_id = _id(person, "applicant_id")
    if applicant_id is None:
        message = "each of the applicants needs an applicant_id"
        raise InvalidApplication("missing_field", "applicants", message)
    return Applicant(applicant_id, _id(person, "language"), _credit_report(person))


def _is_list_of_objects(value: JsonValue) -> bool:
    return type(value) is list and all(type(item) is dict for item in value)
