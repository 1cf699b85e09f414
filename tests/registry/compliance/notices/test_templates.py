"""A lender's own templates and wording, and the language of a letter."""

import shutil

import pytest

from tests.support.cards import application, card
from tests.support.letters import DECLINE, FIRST_RELEASE, SPANISH, pdf_text
from tests.support.office import LENDER, REFERRED, REPORT


@pytest.fixture
def own(embedded):
    """The lender's folder of templates, in use and empty."""
    embedded.configure(LENDER + '[notices]\ntemplates = "letters"')
    (embedded.folder / "letters").mkdir()
    return embedded.folder / "letters"


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def test_a_letter_names_the_product_and_is_signed(embedded):
    signer = 'signer = "Credit Department"\nsigner_title = { en = "Lending", es = "Préstamos" }\n'
    embedded.configure(LENDER + signer + '[notices.products]\nloan = "Personal loan"')
    embedded.decide(application(1))

    letter = embedded.json("notice issue A1")

    assert f"Product: Personal loan\nLetter: {letter['letter_id']}\n" in letter["text"]
    assert "Sincerely,\nCredit Department\nLending, Example Lending\n" in letter["text"]


def test_spanish_is_built_in(embedded):
    embedded.release("loan", card(more=SPANISH))
    embedded.decide(application(1, language="es-MX", credit_report=REPORT))

    issued = embedded("notice issue A1")

    for part in ("ha sido denegada", "1. Nivel de ingresos", "1 de diciembre de 2026", "60 días"):
        assert part in issued.stdout
    assert " the " not in issued.stdout
    assert "Warning" not in issued.stderr


@pytest.mark.parametrize("wording", ["", '[languages.es.reasons]\nincome = "Nivel de ingresos"'])
def test_a_reason_without_spanish_makes_the_whole_letter_english(embedded, wording):
    embedded.release("loan", card(cutoff=541, more=wording))
    embedded.decide(application(1, language="es"))

    issued = embedded("notice issue A1")

    assert "it has been declined" in issued.stdout
    assert "1. Level of income\n  2. Type of residence" in issued.stdout
    assert "in English" in issued.stderr


def test_a_language_without_standard_wording_has_english_reasons_too(embedded):
    embedded.release("loan", card(more=SPANISH.replace(".es.", ".pt.")))
    embedded.decide(application(1, language="pt"))

    assert embedded.json("notice issue A1")["reasons"] == ["Level of income", "Type of residence"]


def test_an_underwriters_reason_is_spanish_only_if_the_version_translates_it(embedded):
    embedded.release("loan", card(more=SPANISH))
    embedded.decide(*(application(n, language="es", **REFERRED) for n in (1, 2)))
    embedded(f"audit override A1 {DECLINE}")
    embedded("audit override A2 --outcome decline --reason x --notice-reason", "Type of residence")

    english = embedded.json("notice issue A1")
    spanish = embedded.json("notice issue A2")

    assert english["reasons"] == ["Unable to verify employment", "Level of income"]
    assert spanish["reasons"] == ["Tipo de vivienda", "Nivel de ingresos"]
    assert (english["language"], spanish["language"]) == ("en", "es")


def test_another_language_must_be_whole(embedded, own):
    embedded.release("loan", card(more=SPANISH.replace(".es.", ".fr.")))
    embedded.decide(application(1, language="fr-CA"))
    (own / "fr.toml").write_text('greeting = "Madame, Monsieur,"')
    assert "has no wording for title" in embedded("notice issue A1", status=2).stderr

    shutil.copy(FIRST_RELEASE / "en.toml", own / "fr.toml")
    edit(own / "fr.toml", "Dear Applicant,", "Madame, Monsieur,")

    letter = embedded("notice issue A1").stdout
    assert "Madame, Monsieur," in letter
    assert "Sincerely" not in letter


def test_the_first_releases_templates_still_write_and_print_letters(embedded, own):
    shutil.copytree(FIRST_RELEASE, own, dirs_exist_ok=True)
    edit(own / "en.toml", "Dear Applicant,", "Dear Customer,")
    embedded.decide(application(1, credit_report=REPORT))

    embedded("notice issue A1 --addresses addresses.csv --output A1.pdf")

    assert "Date of the score: 2026-12-01" in embedded("notice show A1").stdout
    printed = pdf_text(embedded.folder / "A1.pdf")
    assert printed.startswith("Łucja Nguyễn-Ørsted 1200 Oak Street")
    assert "Dear Customer," in printed


@pytest.mark.parametrize(
    ("name", "old", "new", "complaint"),
    [
        ("layout.txt", "{{ words.ecoa }}", "", "leaves out words.ecoa"),
        ("notice.html", "in reasons", "in reasons[:1]", "leaves out reasons"),
        ("layout.html", "{{ report.bureau.phone }}", "", "leaves out bureau.phone"),
        ("notice.txt", "{{ words.action }}", "{{ dat }}", "'dat' is undefined"),
        ("notice.txt", "{{ words.action }}", "{{ date }", "notice.txt, line 4"),
        ("notice.txt", "{{ words.action }}", "{{ money(inputs.home) }}", "failed: TypeError"),
    ],
)
def test_a_replaced_template_cannot_drop_a_part(embedded, own, name, old, new, complaint):
    own.rmdir()
    embedded("notice templates letters")
    embedded.decide(application(1, credit_report=REPORT))
    edit(own / name, old, new)

    assert complaint in embedded("notice issue A1", status=2).stderr
    assert embedded.count("notices") == 0


def test_what_would_have_passed_is_in_a_letter_only_if_its_template_asks(embedded, own):
    embedded.decide(application(1), application(2))
    assert "30,000" not in embedded("notice issue A1").stdout
    (own / "notice.txt").write_text(
        (FIRST_RELEASE / "notice.txt").read_text()
        + "{% for change in to_approve() %}{{ change.field }} {{ money(change.value) }}{% endfor %}"
    )

    assert embedded("notice issue A2").stdout.endswith("income $30,000")
