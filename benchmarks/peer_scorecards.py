"""Scorecards by other Python libraries, each used as its own tutorial uses it.

Each function takes training rows, their outcomes (1 is bad) and test rows, as pandas objects,
and returns the test rows' probabilities of bad.
"""

import contextlib
import importlib.util
import io
import warnings


def _regression():
    from sklearn.linear_model import LogisticRegression

    return LogisticRegression(max_iter=1000)


def _text_columns(frame):
    return list(frame.select_dtypes(exclude="number"))


def _with_plain_text(frame):
    return frame.astype(dict.fromkeys(_text_columns(frame), object))


def optbinning(rows, bad, test_rows):
    from optbinning import BinningProcess, Scorecard

    process = BinningProcess(list(rows), categorical_variables=_text_columns(rows))
    card = Scorecard(process, _regression())
    card.fit(rows, bad, metric_missing="empirical", metric_special="empirical")
    return card.predict_proba(test_rows)[:, 1]


def toad(rows, bad, test_rows):
    from toad.transform import Combiner, WOETransformer

    bins = Combiner().fit(rows, bad, method="chi", min_samples=0.05, empty_separate=True)
    woe = WOETransformer()
    model = _regression().fit(woe.fit_transform(bins.transform(rows), bad), bad)
    return model.predict_proba(woe.transform(bins.transform(test_rows)))[:, 1]


def scorecardpy(rows, bad, test_rows):
    from scorecardpy import woebin, woebin_ply

    with contextlib.redirect_stdout(io.StringIO()):
        bins = woebin(rows.assign(bad=bad), y="bad", no_cores=1, check_cate_num=False)
        woe, test_woe = (woebin_ply(x[list(bins)], bins, no_cores=1) for x in (rows, test_rows))
    model = _regression().fit(woe.fillna(0), bad)
    return model.predict_proba(test_woe[list(woe)].fillna(0))[:, 1]


PEERS = {peer.__name__: peer for peer in (optbinning, toad, scorecardpy)}


def installed():
    return [name for name in PEERS if importlib.util.find_spec(name)]


def bad_probabilities(peer, rows, bad, test_rows):
    with warnings.catch_warnings(action="ignore"):
        return PEERS[peer](_with_plain_text(rows), bad, _with_plain_text(test_rows))
