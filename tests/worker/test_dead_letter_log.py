"""What a worker's log says of dead letters."""

import json

from tests.support.cards import application, card


def test_each_field_is_blamed_only_for_its_own_dead_letters(estate):
    estate.release("loan", card())
    no_event = application(1) | {"event_id": None}
    no_application = application(2) | {"application_id": None}
    estate.send([no_event, no_application, no_event], partition=0)
    log = estate.run("worker", "--drain", role="worker").stderr
    lines = [json.loads(line) for line in log.splitlines()]
    logged = [(each["field"], each["count"]) for each in lines if each["event"] == "dead_letter"]
    assert logged == [("event_id", 2), ("application_id", 1)]
