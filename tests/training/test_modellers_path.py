"""The modeller's path through the training manual, run as it stands."""

import re
import sys

import openpyxl

from tests.manual.shell import run_blocks, shell_blocks
from tests.support import ROOT


def test_a_raw_loan_file_becomes_a_validated_priced_card_and_a_workbook(tmp_path):
    (python,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/training.md").read_text(), re.S)
    (tmp_path / "example.py").write_text(python)
    first = f'"{sys.executable}" "{ROOT}/examples/past_loans.py"\n'
    last = f'"{sys.executable}" example.py\n'
    printed = run_blocks([first, *shell_blocks("training.md"), last], tmp_path, {})
    assert "Gini" in (tmp_path / "validation.html").read_text()
    assert "the best cut-off declines at or below 537" in " ".join(printed.split())
    workbook = openpyxl.load_workbook(tmp_path / "card.xlsx")
    cells = {cell for sheet in workbook for row in sheet.values for cell in row}
    assert {"late_payments", "Number of late payments", 537} <= cells
    assert "assumed, not observed" in (tmp_path / "card-with-rejects/report.html").read_text()
    assert (tmp_path / "same-card/model.pmml").read_bytes() == (
        tmp_path / "card/model.pmml"
    ).read_bytes()
