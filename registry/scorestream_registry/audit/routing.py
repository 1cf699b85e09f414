"""Sending each application to the version that decides it, and scoring them together."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from operator import itemgetter
from typing import Any

import msgspec

from scorestream.errors import InvalidApplication
from scorestream.scoring import Scores
from scorestream_registry.audit.batch import Application, pick
from scorestream_registry.models.catalog import LiveVersions, Version

NOT_DEPLOYED = InvalidApplication(
    "unknown_model", "model", "no version of this model is deployed: see `scorestream model list`"
)

_encode = msgspec.json.Encoder().encode


@dataclass(frozen=True)
class Scored:
    """What one version made of some applications of a batch."""

    lineup: LiveVersions
    version: Version
    indexes: list[int]
    """Where each is in the batch, in rising order."""
    features: list[dict[str, Any]]
    names: set[str]
    """Every feature name among them."""
    scores: Scores
    arrays: list[bytes] | None = None
    """If they all have the same names: each one's values as a JSON array, in order of name."""

    def take(self, rows: list[int]) -> "Scored":
        return Scored(
            self.lineup,
            self.version,
            pick(self.indexes, rows),
            pick(self.features, rows),
            self.names,
            self.scores.take(rows),
        )


def by_model(applications: Sequence[Application], indexes: list[int]) -> dict[str, list[int]]:
    models = [applications[index].model for index in indexes]
    if len(set(models)) == 1:
        return {models[0]: indexes}
    groups = defaultdict(list)
    for index, model in zip(indexes, models, strict=True):
        groups[model].append(index)
    return groups


def score(
    applications: Sequence[Application], indexes: list[int], lineup: LiveVersions
) -> Iterator[Scored]:
    """Score applications for one model, each with its champion or its challenger."""
    for version, share in _shares(lineup, applications, indexes).items():
        features = [applications[index].features for index in share]
        arrays = _arrays_if_alike(features)
        names = set(features[0]) if arrays else set[str]().union(*features)
        scores = version.model.score_records(features, names)
        yield Scored(lineup, version, share, features, names, scores, arrays)


def _arrays_if_alike(features: list[dict[str, Any]]) -> list[bytes] | None:
    """One producer's messages usually have the same names. Fetching their values proves it.

    The values are encoded in the same pass, while they are in the processor's cache.
    """
    if len(features[0]) < 2 or len(set(map(len, features))) > 1:
        return None
    try:
        return list(map(_encode, map(itemgetter(*sorted(features[0])), features)))
    except KeyError:
        return None


def _shares(
    lineup: LiveVersions, applications: Sequence[Application], indexes: list[int]
) -> Mapping[Version, list[int]]:
    if lineup.challenger is None:
        return {lineup.champion: indexes}
    shares = defaultdict(list)
    for index in indexes:
        application = applications[index]
        person = application.primary_applicant_id() or application.application_id
        challenged = lineup.routes_to_challenger(person)
        shares[lineup.challenger if challenged else lineup.champion].append(index)
    return shares
