"""The examples of docs/messages.md, as they stand."""

import json
import random
import re
import tomllib
from contextlib import closing

from scorestream_worker.kafka import clients
from tests.support import ROOT
from tests.support.cards import application, card
from tests.support.desk import Desk
from tests.support.estate import Estate
from tests.support.producers import decoder
from tests.worker.messages.test_on_kafka import validate

PAGE = (ROOT / "docs/messages.md").read_text()


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)


def test_it_names_the_codec_that_consumers_need_and_its_setting():
    section = PAGE.partition("### What a consumer needs")[2].partition("###")[0]
    assert f"**{clients._PRODUCER_DEFAULTS['compression.type']}**" in section
    assert "SCORESTREAM_KAFKA_COMPRESSION_TYPE" in section


def test_the_example_messages_fit_their_schemas_and_the_example_mapping():
    single, joint, decision, letter, theirs = map(json.loads, blocks("json"))
    validate("application", [single, joint])
    validate("decision", [decision])
    validate("dead-letter", [letter])
    assert not decoder()(single, joint).unreadable

    decoders = [decoder(**tomllib.loads(text)["messages"]) for text in blocks("toml")]
    (read,) = decoders[0](theirs).applications
    assert (read.application_id, read.features) == ("17", {"revol_util": 41.5, "annual_inc": 35000})


def test_the_example_consumer_ends_with_the_final_decisions_in_any_order(tmp_path):
    example = {}
    exec(*blocks("python"), example)
    lender = Estate(tmp_path)
    lender.release("loan", card())
    corrected = [application(1), application(1, 90_000, event_id="c1")]
    with closing(Desk(lender)) as desk:
        published = desk.settle(*corrected, application(2, 90_000))
        options = (
            "--outcome",
            "decline",
            "--reason",
            "Fraud",
            "--notice-reason",
            "Unverified income",
        )
        lender.command("audit", "override", "A2", *options)
        published += desk.settle(application(2, 90_000, event_id="again"), application(1))
    published += map(json.loads, lender.unpublished())
    standing = dict(lender.sql("SELECT application_id, outcome FROM final_decisions"))
    assert standing == {"A1": "approve", "A2": "decline"}

    for seed in range(20):
        final = {}
        for decision in random.Random(seed).sample(published * 2, 2 * len(published)):
            example["keep"](final, decision)
        assert {id: decision["outcome"] for (id, _), decision in final.items()} == standing
