"""The page, in a real browser."""

import math
import stat

import numpy as np
import pytest

from scorestream.errors import ScorestreamError
from scorestream.reports import (
    Bars,
    BarsWithLine,
    Column,
    Document,
    Facts,
    Figure,
    Headline,
    Lines,
    ScoreCounts,
    Section,
    Series,
    SignedBars,
    Table,
    Text,
    band_edges,
    performance_sections,
)
from scorestream_cli.common.documents import print_document, write_document

MARKUP = '"></title></text></svg><script>document.title = "ran"</script><img src="x">'


def everything(text, values):
    labels, series = [text] * len(values), Series(text, values)
    blocks = [
        Text(text, "warning"),
        Facts([(text, text)]),
        Headline([Figure(text, text, note=text)]),
        Table([text, Column(text, ".1%")], list(zip(labels, values, strict=True)), text),
        Bars(text, labels, [series, series], x_title=text),
        SignedBars(text, labels, values),
        Lines(text, labels, [series], marks={text: 1}),
        BarsWithLine(text, labels, series, series),
    ]
    return Document(text, text, [Section(text, blocks)])


def visit(page, document, folder):
    write_document(document, folder / "report.html")
    requests, complaints = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: complaints.append(message.text))
    page.goto((folder / "report.html").as_uri())
    assert (requests, complaints) == ([page.url], [])


def test_text_stays_text_everywhere(page, tmp_path):
    visit(page, everything(MARKUP, [1, 2]), tmp_path)
    assert page.title() == page.inner_text("h1") == page.inner_text("dd") == MARKUP
    assert (page.locator("script, img").count(), page.locator("svg").count()) == (0, 4)


@pytest.mark.parametrize("values", [[], [0], [None, math.nan], [-3, -3], [1e-9, 1e12, math.inf]])
def test_odd_values_still_make_valid_charts(page, tmp_path, values):
    visit(page, everything("x", values), tmp_path)
    assert page.locator("svg").count() == 4


def test_bars_are_as_tall_as_their_values(page, tmp_path):
    chart = Bars("Bars", ["a", "b"], [Series("n", [10, 40])])
    visit(page, Document("Title", "", [Section("", [chart])]), tmp_path)
    short, tall = (bar.bounding_box()["height"] for bar in page.locator("rect").all())
    assert tall / short == pytest.approx(4, rel=0.01)


@pytest.mark.parametrize(("media", "width"), [("screen", 380), ("print", 688)])
def test_nothing_runs_off_a_phone_or_a_sheet_of_a4(page, tmp_path, media, width):
    draw = np.random.default_rng(0)
    counts = ScoreCounts.of(draw.normal(600, 40, 2000), draw.random(2000) < 0.1, [5000] * 2000)
    page.set_viewport_size({"width": width, "height": 800})
    page.emulate_media(media=media)
    visit(page, Document("Bands", "", performance_sections(counts, band_edges(counts))), tmp_path)
    assert page.evaluate("document.documentElement.scrollWidth") == width


def test_a_page_is_its_owners_alone_even_over_an_open_file(tmp_path):
    path = tmp_path / "report.html"
    path.touch(mode=0o644)
    write_document(Document("Title"), path)
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    with pytest.raises(ScorestreamError, match="nowhere"):
        write_document(Document("Title"), tmp_path / "nowhere" / "report.html")


def test_the_terminal_obeys_nothing_in_a_report(capsys):
    print_document(everything("\x1b[2J[bold]", [0.125]))
    printed = capsys.readouterr().out
    assert "\x1b" not in printed
    assert "[bold]" in printed
    assert "12.5%" in printed


def test_a_narrow_terminal_gets_whole_numbers(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "40")
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    wide = Table(["Band", *(Column(name, ",") for name in "abcdef")], [["low", *[1234567] * 6]])
    print_document(Document("Title", "", [Section("", [wide])]))
    assert capsys.readouterr().out.count("1,234,567") == 6
