"""Sending each application to the version that decides it, and scoring them together."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from scorestream.errors import InvalidApplication
from scorestream.scoring import Scores
from scorestream_registry.audit.batch import Application, pick
from scorestream_registry.models.catalog import LiveVersions, Version

NOT_DEPLOYED = InvalidApplication(
    "unknown_model", "model", "no version of this model is deployed: see `scorestream model list`"
)


@dataclass(frozen=True)
class Scored:
    """What one version made of some applications of a batch."""

    lineup: LiveVersions
    version: Version
    places: list[int]
    features: list[dict[str, Any]]
    names: set[str]
    """Every feature name among them."""
    scores: Scores

    def take(self, rows: list[int]) -> "Scored":
        places, features = pick(self.places, rows), pick(self.features, rows)
        scores = self.scores.take(rows)
        return Scored(self.lineup, self.version, places, features, self.names, scores)


def by_model(applications: Sequence[Application], places: Sequence[int]) -> dict[str, list[int]]:
    groups = defaultdict(list)
    for place in places:
        groups[applications[place].model].append(place)
    return groups


def score(
    applications: Sequence[Application],
    groups: Mapping[str, list[int]],
    lineups: Mapping[str, LiveVersions],
) -> Iterator[Scored]:
    """Score the groups whose model is live."""
    for model in groups.keys() & lineups.keys():
        lineup = lineups[model]
        for version, places in _shares(lineup, applications, groups[model]).items():
            features = [applications[place].features for place in places]
            names = set().union(*features)
            scores = version.model.score_records(features, names)
            yield Scored(lineup, version, places, features, names, scores)


def _shares(
    lineup: LiveVersions, applications: Sequence[Application], places: list[int]
) -> dict[Version, list[int]]:
    if lineup.challenger is None:
        return {lineup.champion: places}
    shares = defaultdict(list)
    for place in places:
        person = applications[place].applicant_id or applications[place].application_id
        challenged = lineup.routes_to_challenger(person)
        shares[lineup.challenger if challenged else lineup.champion].append(place)
    return shares
