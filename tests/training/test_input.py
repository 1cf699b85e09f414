import numpy as np
import polars as pl
import pyarrow as pa
import pytest

from scorestream.errors import ScorestreamError
from scorestream.tables import read_table
from tests.support.loans import applicants, counted, fit, said, score

LOANS = applicants(500)


def test_files_and_frames_of_every_kind_give_the_same_card(tmp_path):
    LOANS.to_csv(tmp_path / "plain.csv", index=False)
    LOANS.to_parquet(tmp_path / "loans.parquet")
    LOANS.to_json(tmp_path / "loans.jsonl", orient="records", lines=True)
    european = LOANS.to_csv(index=False, sep=";", decimal=",")
    (tmp_path / "european.csv").write_text(f"Loans of 2026\n\n{european}")
    frames = [pl.from_pandas(LOANS), pa.table(LOANS), LOANS.set_index(LOANS.index.astype(str))]
    frames.append(LOANS.astype({"home": "category", "years": str}))
    digests = {fit(data).model.definition.digest for data in [LOANS, *tmp_path.iterdir(), *frames]}
    assert len(digests) == 1


def test_a_word_for_missing_is_missing_in_scoring_too(tmp_path):
    LOANS.to_csv(tmp_path / "loans.csv", index=False, na_rep="NA")
    trained = fit(tmp_path / "loans.csv")
    assert trained.summary.weights == fit(LOANS).summary.weights
    assert score(trained, years=30, debt="NA") == score(trained, years=30, debt=None)


def test_spellings_of_a_category_are_one():
    trained = fit(counted({"Own": (60, 5), " own": (30, 5), "Rent": (50, 50), " ": (5, 5)}))
    assert trained.bins["x"].groups == [["Rent"], ["Own"]]
    assert trained.summary.variables[0].bins[-1].training.count == 10


def test_text_that_first_appears_late_makes_a_column_categorical(tmp_path):
    counted({1: (2000, 500), 2: (500, 500), "10+": (50, 200)}).to_csv(
        tmp_path / "x.csv", index=False
    )
    assert fit(tmp_path / "x.csv").bins["x"].groups == [["10+"], ["2"], ["1"]]


@pytest.mark.parametrize("cell", ["12k", "inf"])
def test_a_slip_among_numbers_is_refused_by_place_and_not_quoted(cell):
    loans = LOANS.astype({"years": str})
    loans.loc[41, "years"] = cell
    with pytest.raises(ScorestreamError, match=r"years should hold numbers.*row 42") as caught:
        fit(loans)
    assert "12k" not in str(caught.value)


@pytest.mark.parametrize(
    ("target", "good", "bad"),
    [
        ("y", 0, 1),
        ("status", "Good", "Bad"),
        ("defaulted", False, True),
        ("default", "no", "yes"),
        ("loan_status", "Fully Paid", "Charged Off"),
    ],
)
def test_an_obvious_bad_value_is_taken_and_stated(target, good, bad):
    loans = LOANS.drop(columns="bad").assign(**{target: np.where(LOANS.bad, bad, good)})
    trained = fit(loans, target=target, bad=None)
    assert trained.summary.training.bad_rate == pytest.approx(LOANS.bad.mean())
    assert "as bad" in said(trained)


@pytest.mark.parametrize(
    ("loans", "options", "message"),
    [
        (LOANS.assign(bad=0), {}, "only one class"),
        (LOANS.assign(w=LOANS.bad), {"weight": "w"}, "only one class"),
        (LOANS.assign(bad=LOANS.bad + 1), {"bad": None}, "give --bad 1 or --bad 2"),
        (LOANS.rename(columns={"bad": "repaid"}), {"target": "repaid", "bad": None}, "unclear"),
        (LOANS, {"bad": "yes"}, "bad is never yes; it has 0, 1"),
        (LOANS.assign(bad=LOANS.index % 3), {}, "say with --good which"),
        (LOANS.assign(bad=LOANS.index % 3), {"bad": None}, "more than two values"),
        (LOANS.assign(x=LOANS.years.map("1,2{}".format)), {}, "x has numbers such as 1,234"),
        (LOANS.assign(w=-1), {"weight": "w"}, "negative in training data row 1"),
        (LOANS, {"features": ["income"]}, "no columns named income"),
        (LOANS, {"force": ["home"], "exclude": ["home"]}, "not among the features"),
        (LOANS.assign(c=1), {"force": ["c"]}, "c is forced or constrained, but it is constant"),
        (LOANS, {"bins": {"home": {"cuts": [1]}}}, "home should hold numbers"),
        (LOANS, {"bins": {"home": {"groups": [["own"], ["Own"]]}}}, "home.*listed twice"),
        (LOANS, {"scale": {"odds": 50, "pdo": 20}}, "missing key scaledValue"),
        (LOANS, {"test": LOANS.assign(bad=LOANS.bad + 1)}, "values other than 0 and 1"),
        (
            LOANS.assign(years=LOANS.years.map("{} yrs".format)),
            {},
            "years holds numbers with a unit",
        ),
        (LOANS[:0], {}, "no rows"),
    ],
)
def test_what_cannot_be_trained_gets_a_plain_message(loans, options, message):
    with pytest.raises(ScorestreamError, match=message):
        fit(loans, **options)


def test_doubtful_columns_and_rows_are_pointed_out():
    loans = LOANS.assign(
        recoveries=LOANS.bad * (LOANS.index % 2) * (LOANS.index + 0.5),
        gender=np.where(LOANS.years > 40, "f", "m"),
        country="US",
        opened=[f"2026-{1 + row % 12:02}-01" for row in LOANS.index],
        bad=LOANS.bad.where(LOANS.index >= 3),
    )
    notes = said(fit(loans))
    assert "Left out recoveries: it gives away bad" in notes
    assert "Left out gender: it looks like sex" in notes
    assert "Left out country: it is constant" in notes
    assert "Left out opened: it holds dates" in notes
    assert "Left out 3 training rows" in notes


def test_categories_under_a_doubtful_guess_at_the_character_set_are_refused(tmp_path):
    rows = "".join(f"{['аренда', 'ипотека'][n % 2]},{int(n % 6 == 0)}\n" for n in range(900))
    path = tmp_path / "loans.csv"
    path.write_bytes(f"home,bad\n{rows}".encode("cp1251"))
    with pytest.raises(ScorestreamError, match="home may be garbled"):
        fit(path)
    assert "аренда" in fit(read_table(path, charset="cp1251")).model.definition.pmml.decode()


def test_only_a_garbled_name_that_the_card_would_use_is_refused(tmp_path):
    path = tmp_path / "loans.csv"
    loans = applicants(900).assign(name=[*(f"John Smith {n}" for n in range(899)), "José Peña"])
    path.write_bytes(loans.to_csv(index=False).encode("cp1252"))
    assert "name" not in fit(path).summary.selected

    path.write_bytes(loans.rename(columns={"years": "años"}).to_csv(index=False).encode("cp1252"))
    with pytest.raises(ScorestreamError, match="may be garbled"):
        fit(path)
