"""Sending each application to the version that decides it, and scoring them together."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from scorestream.errors import InvalidApplication
from scorestream.scoring import Scores
from scorestream.scoring.inputs.feature_rows import FeatureRows
from scorestream.scoring.inputs.names import Record
from scorestream_registry.audit.batch import Application, pick
from scorestream_registry.models.catalog import LiveVersions, Version

NOT_REGISTERED = InvalidApplication(
    "unknown_model", "model", "no model has this name: see `scorestream model list`"
)
# It names no field, since the message is not at fault.
NOT_DEPLOYED = InvalidApplication(
    "unknown_model", None, "no version of this model is deployed: see `scorestream model list`"
)


@dataclass(frozen=True)
class Scored:
    """What one version made of some applications of a batch."""

    lineup: LiveVersions
    version: Version
    indexes: Sequence[int]
    """Where each is in the batch, in rising order."""
    features: FeatureRows | list[Record]
    names: set[str]
    """Every feature name among them."""
    scores: Scores

    def take(self, rows: list[int]) -> "Scored":
        features = self.features
        return Scored(
            self.lineup,
            self.version,
            pick(self.indexes, rows),
            FeatureRows(features.names, pick(features.rows, rows))
            if isinstance(features, FeatureRows)
            else pick(features, rows),
            self.names,
            self.scores.take(rows),
        )


def by_model(
    applications: Sequence[Application], indexes: Sequence[int]
) -> Mapping[str, Sequence[int]]:
    models = [each.model for each in pick(applications, indexes)]
    if len(set(models)) == 1:
        return {models[0]: indexes}
    groups = defaultdict(list)
    for index, model in zip(indexes, models, strict=True):
        groups[model].append(index)
    return groups


def score(
    applications: Sequence[Application], indexes: Sequence[int], lineup: LiveVersions
) -> Iterator[Scored]:
    """Score applications for one model, each with its champion or its challenger."""
    for version, share in _shares(lineup, applications, indexes).items():
        features = _features(pick(applications, share))
        if isinstance(features, FeatureRows):
            names = features.sent_names()
        else:
            names = set[str]().union(*features)
        scores = version.model.score_records(features, names)
        yield Scored(lineup, version, share, features, names, scores)


def _features(applications: list[Application]) -> FeatureRows | list[Record]:
    """One producer's messages usually have the same names, and then make rows."""
    names = applications[0].feature_names
    if names and len(set(map(type, applications))) == 1:
        return FeatureRows(names, [each.features for each in applications])
    records: list[Record] = [each.feature_dict() for each in applications]
    return FeatureRows.if_alike(records) or records


def _shares(
    lineup: LiveVersions, applications: Sequence[Application], indexes: Sequence[int]
) -> Mapping[Version, Sequence[int]]:
    if lineup.challenger is None:
        return {lineup.champion: indexes}
    shares = defaultdict(list)
    for index in indexes:
        application = applications[index]
        person = application.primary_applicant_id() or application.application_id
        challenged = lineup.routes_to_challenger(person)
        shares[lineup.challenger if challenged else lineup.champion].append(index)
    return shares
