"""Reading what the mail room writes."""

import csv

from pypdf import PdfReader

from tests.support import ROOT
from tests.support.cards import application
from tests.support.office import REPORT

FIRST_RELEASE = ROOT / "tests/registry/compliance/notices/released_templates"
MAIL = "notice issue --all --output outbox --addresses addresses.csv --format pdf"
SPANISH = '[languages.es.reasons]\nincome = "Nivel de ingresos"\nhome = "Tipo de vivienda"'
DECLINE = '--outcome decline --reason "Case 88" --notice-reason "Unable to verify employment"'


def manifest(office, folder="outbox"):
    """The manifest's rows, by application and then by applicant."""
    with (office.folder / folder / "manifest.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    return sorted(rows, key=lambda row: (row["application_id"], row["applicant_id"]))


def pdf_text(path):
    """A PDF's text, on one line."""
    return " ".join(" ".join(page.extract_text() for page in PdfReader(path).pages).split())


def waiting(office, options=""):
    """What each application waits for."""
    return {d["application_id"]: d["waiting_for"] for d in office.json(f"notice due {options}")}


def offer_settings(more_terms=""):
    """model.toml's tables for an offer of a quarter of income, at 14.9%."""
    return f"""amount_requested = "Amount requested is too high for your income"
[offer]
requested = "amount"
code = "amount_requested"
limit = "0.25 * income"
apr = "14.9"
{more_terms}
"""


def asking(number, amount, **more):
    """An application that the card approves, on an income of 50,000."""
    message = application(number, income=50_000, home="own", **more)
    message["features"]["amount"] = amount
    return message


def couple():
    """Joint applicants, each with a report of their own."""
    return [
        {"applicant_id": "P-1", "credit_report": REPORT},
        {"applicant_id": "P-2", "credit_report": REPORT | {"score": 701}, "language": "es"},
    ]
