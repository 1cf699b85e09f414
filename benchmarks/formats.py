"""The share of its plain throughput that the worker keeps on other formats and on untidy traffic.

Every case carries the same applications. Plain JSON warms the broker up, and then runs first and
last. Each case is compared with the mean of those two runs.

Example:
  python -m benchmarks.formats --only avro mapped --events 100000
"""

import argparse
import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from io import BytesIO
from statistics import median

import fastavro
import msgspec
import pyarrow as pa

from benchmarks import workload
from benchmarks.peers import OURS
from benchmarks.stream_measure import Throughput, throughput
from benchmarks.stream_rig import PARTITIONS, RUNS_TO_WARM_THE_BROKER, Feed, Rig, fresh_rig
from scorestream.scoring import load
from scorestream_cli.common.output import print_table
from tests.support.producers import record
from tests.support.schema_registry import StandIn, running_registry

Events = Callable[[Iterator[dict]], Iterator[bytes]]

_json = msgspec.json.encode
_COLUMNS = workload.applicants(1000).schema
_PERSON = _COLUMNS.names[:10]
_BUREAU = _COLUMNS.names[10:]
_NUMERIC = next(column.name for column in _COLUMNS if pa.types.is_floating(column.type))
_MAPPING = """
[messages]
event_id = "meta.id"
application_id = "loan.number"
model = "loan.product"
applicant_id = "customer.id"

[messages.inputs]
""" + "".join(
    f'{name} = "{"customer.details" if name in _PERSON else "bureau"}.{name}"\n'
    for name in _COLUMNS.names
)


@dataclass(frozen=True)
class Case:
    events: Events
    settings: Mapping[str, str] = field(default_factory=dict)
    dead_letter_share: float = 0
    repeat_share: float = 0
    shadow: bool = False


def plain(applications: Iterator[dict]) -> Iterator[bytes]:
    """Without credit reports, which the Avro and mapped cases do not carry."""
    return (_json({k: v for k, v in each.items() if k != "credit_report"}) for each in applications)


def with_credit_reports(applications: Iterator[dict]) -> Iterator[bytes]:
    report = {
        "bureau": "Example Bureau",
        "score": 640,
        "score_range": [300, 850],
        "date": "2027-01-04",
        "provider": "Example Scores",
        "key_factors": ["Balances are high", "Too many inquiries"],
    }
    return (_json(each | {"credit_report": report}) for each in applications)


def nested(applications: Iterator[dict]) -> Iterator[bytes]:
    for each in applications:
        person, bureau = ({n: each["features"][n] for n in names} for names in (_PERSON, _BUREAU))
        yield _json(
            {
                "meta": {"id": each["event_id"]},
                "loan": {"number": each["application_id"], "product": each["model"]},
                "customer": {"id": each["applicant_id"], "details": person},
                "bureau": bureau,
            }
        )


def with_repeats(applications: Iterator[dict]) -> Iterator[bytes]:
    """Every tenth event repeats one from about 20,000 earlier, in the same partition."""
    sent: list[bytes] = []
    for number, event in enumerate(plain(applications)):
        earlier = number - PARTITIONS * (3334 if number > 21_000 else 1)
        sent.append(sent[earlier] if number % 10 == 9 else event)
        yield sent[-1]


def with_dead_letters(applications: Iterator[dict]) -> Iterator[bytes]:
    """Every tenth event is bad: by turns cut short, or with text for a number."""
    for number, each in enumerate(applications):
        if number % 20 == 9:
            each["features"][_NUMERIC] = f"about {number}"
        yield _json(each)[: -40 if number % 20 == 19 else None]


def in_avro(registry: StandIn) -> Events:
    """Every feature may be null, which makes each a union, as is usual."""

    def kind(column: pa.DataType) -> str:
        if pa.types.is_integer(column):
            return "long"
        return "double" if pa.types.is_floating(column) else "string"

    features = record("Features", **{each.name: ["null", kind(each.type)] for each in _COLUMNS})
    ids = dict.fromkeys(("event_id", "application_id", "applicant_id", "model"), "string")
    schema = record("Application", **ids, features=features)
    frame = b"\0" + registry.register("applications-value", schema).to_bytes(4)
    parsed = fastavro.parse_schema(schema)

    def events(applications: Iterator[dict]) -> Iterator[bytes]:
        for each in applications:
            fastavro.schemaless_writer(stream := BytesIO(), parsed, each)
            yield frame + stream.getvalue()

    return events


def cases(rig: Rig, registry: StandIn) -> dict[str, Case]:
    mapping = rig.home / "mapping.toml"
    mapping.write_text(_MAPPING)
    avro = in_avro(registry)
    known = {"SCORESTREAM_SCHEMA_REGISTRY_URL": registry.url}
    return {
        "credit_reports": Case(with_credit_reports),
        "avro": Case(avro, known),
        "avro_in_and_out": Case(avro, known | {"SCORESTREAM_MESSAGES_OUTPUT": "avro"}),
        "mapped": Case(nested, {"SCORESTREAM_SETTINGS": str(mapping)}),
        "repeats": Case(with_repeats, repeat_share=0.1),
        "dead_letters": Case(with_dead_letters, dead_letter_share=0.1),
        "shadow": Case(plain, shadow=True),
    }


def measure(rig: Rig, case: Case, feed: Feed) -> Throughput:
    """Time a case, and check that the worker really did that work."""
    with rig.run(feed) as run:
        if case.shadow:
            pmml, config = workload.write_scorecard(rig.home / "shadow", seed=1)
            run.deploy(load(pmml, config=config), role="shadow")
        result = throughput(run, replace(OURS, settings=case.settings), feed.count // 6)

        def share(table: str) -> float:
            script = f"\\connect {run.database.name}\nSELECT count(*) FROM {table}"
            return int(rig.postgres.execute(script)) / feed.count

        decided = 1 - case.dead_letter_share - case.repeat_share
        assert abs(share("decisions") - decided) < 0.001
        assert abs(share("dead_letters") - case.dead_letter_share) < 0.001
        # The last batches' shadows are recorded after their decisions are published.
        assert (share("shadow_scores") > 0.7) == case.shadow
    return result


def report(results: dict[str, Throughput], plains: list[Throughput]) -> None:
    rows = [
        [name, round(each.rate), *(round(cpu, 1) for cpu in each.cpu_microseconds.values())]
        for name, each in [*(("plain", each) for each in plains), *results.items()]
    ]
    columns = ["", "events/s", *plains[0].cpu_microseconds]
    print_table(columns, rows, "Throughput, and CPU microseconds per event")
    for name, each in results.items():
        print(f"ratio {name}_vs_plain {each.rate / median(run.rate for run in plains):.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--only", nargs="+", metavar="CASE", help="as the ratios name them")
    parser.add_argument("--events", type=int, default=240_000, help="in each run")
    parser.add_argument("--quick", action="store_const", const=60_000, dest="events")
    arguments = parser.parse_args()
    results = {}
    plains = []
    feeds = {}
    with fresh_rig() as rig, running_registry() as registry:
        known = cases(rig, registry)
        chosen = arguments.only or list(known)
        feeds[plain] = rig.feed(plain(workload.applications(arguments.events)))
        for _ in range(RUNS_TO_WARM_THE_BROKER):
            measure(rig, Case(plain), feeds[plain])
        for name in ["plain", *chosen, "plain"]:
            case = Case(plain) if name == "plain" else known[name]
            if case.events not in feeds:
                feeds[case.events] = rig.feed(case.events(workload.applications(arguments.events)))
            result = measure(rig, case, feeds[case.events])
            print(f"{name} {result.rate:,.0f} a second", file=sys.stderr)
            if name == "plain":
                plains.append(result)
            else:
                results[name] = result
    report(results, plains)


if __name__ == "__main__":
    main()
