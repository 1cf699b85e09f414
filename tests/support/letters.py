"""Reading what the mail room writes."""

import csv

from pypdf import PdfReader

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
