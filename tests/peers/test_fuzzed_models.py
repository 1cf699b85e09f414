"""A damaged model is refused with a message, or it loads and then scores or refuses each row."""

import copy
import json
import random
from contextlib import suppress

import pytest
from lxml import etree

from scorestream.errors import InvalidApplication, ScorestreamError
from scorestream.scoring import Config, build, check, read_config
from tests.support import DATA, OUTSIDE_DATA

CORPUS = sorted(path.parent for path in OUTSIDE_DATA.glob("pmml/corpus/*/model.pmml"))
EDGES = [json.loads(line) for line in (DATA / "edge-cases.jsonl").read_text().splitlines()]
AWKWARD = ["", " ", "0", "-1", "1e999", "NaN", "-INF", "9" * 400, "0.5", "x", "true", "'\"\n{}"]


def damage(pmml, rng):
    """Return the document with one to three faults of the kinds that editing leaves."""
    root = etree.fromstring(pmml)
    for _ in range(rng.randint(1, 3)):
        elements = list(root.iterdescendants(etree.Element))
        if not elements:
            break
        # Choosing the tag first gives the rare elements their share.
        tag = rng.choice(sorted({element.tag for element in elements}))
        element, other = rng.choice(list(root.iterdescendants(tag))), rng.choice(elements)
        key = rng.choice(element.keys() or ["name"])
        match rng.randrange(8):
            case 0:
                element.getparent().remove(element)
            case 1:
                element.addnext(copy.deepcopy(element))
            case 2:
                element.append(copy.deepcopy(other))
            case 3:
                element.tag = other.tag
            case 4:
                element.attrib.pop(key, None)
            case 5:
                element.text = rng.choice(AWKWARD)
            case 6:
                element.set(key, rng.choice(AWKWARD))
            case 7:
                element.set(key, rng.choice([e.get(key) for e in elements if e.get(key)] or ["x"]))
    damaged = etree.tostring(root)
    return damaged[: rng.randrange(len(damaged))] if rng.random() < 0.02 else damaged


def survives(pmml, config, applications):
    """Say whether the model loads. If so, one application and a batch must agree."""
    try:
        model = build(pmml, config)
    except ScorestreamError:
        return False
    check(model)
    results = model.results(model.score_records(applications, outputs=True))
    for application, in_batch in zip(applications, results, strict=True):
        alone = None
        with suppress(InvalidApplication):
            alone = model.score(application)
            model.explain(application)
        assert alone == (None if isinstance(in_batch, InvalidApplication) else in_batch)
    return True


def corpus_model(folder):
    cases = (folder / "cases.jsonl").read_text().splitlines()
    config = read_config(folder / "model.toml") if (folder / "model.toml").exists() else Config()
    applications = [json.loads(case)["input"] for case in cases[:: len(cases) // 5]]
    return (folder / "model.pmml").read_bytes(), config, applications


def edge_model(edge):
    return edge["pmml"].encode(), Config(), [case["input"] for case in edge["cases"][:6]]


@pytest.mark.parametrize("seed", range(8))
def test_a_damaged_model_gives_a_clear_error_or_a_result(seed):
    models = [*map(corpus_model, CORPUS), *(edge_model(e) for e in EDGES if "cases" in e)]
    rng = random.Random(seed)
    loaded = [survives(damage(pmml, rng), *rest) for pmml, *rest in models]
    assert 0 < sum(loaded) < len(loaded)
