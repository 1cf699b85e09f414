"""The notice and the explanation, in a real browser."""

from tests.support.cards import application
from tests.support.office import LENDER, REPORT

MARKUP = '<img src=x onerror="document.title=1"></p><script>document.title=1</script>'


def open_page(page, path):
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(path.as_uri())
    assert requests == [path.as_uri()]
    assert page.locator("img, script").count() == 0
    return page.inner_text("body")


def test_a_notice_shows_everyones_text_as_text(embedded, page):
    embedded.configure(LENDER.replace('"Example Lending"', "'Smith & <b>Sons</b>'"))
    embedded.decide(
        application(1, application_id=MARKUP, credit_report=REPORT | {"key_factors": [MARKUP]})
    )
    embedded("notice issue --output notice.html", MARKUP)

    shown = open_page(page, embedded.folder / "notice.html")

    assert shown.count(MARKUP) == 2
    assert "Smith & <b>Sons</b>" in shown
    assert page.locator("ol li").all_inner_texts() == ["Level of income", "Type of residence"]


def test_a_full_notice_prints_on_one_sheet_and_fits_a_phone(embedded, page):
    factors = ["Late payments", "High balances", "Short history", "Few accounts", "Many inquiries"]
    embedded.decide(application(1, credit_report=REPORT | {"key_factors": factors}))
    embedded("notice issue A1 --output notice.html")
    page.set_viewport_size({"width": 360, "height": 700})

    open_page(page, embedded.folder / "notice.html")

    assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert page.pdf(prefer_css_page_size=True).count(b"/Type /Page\n") == 1


def test_an_explanation_has_a_points_chart(embedded, page):
    embedded.decide(application(1, home=MARKUP))
    embedded("audit override A1 --outcome approve --reason", MARKUP)
    embedded("audit explain A1 --output why.html")

    shown = open_page(page, embedded.folder / "why.html")

    assert shown.count(MARKUP) == 2
    chart = page.locator("svg").first
    assert chart.is_visible()
    assert all(label in chart.text_content() for label in ("income", "-40.0", "home", "-20.0"))
