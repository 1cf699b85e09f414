"""The examples of docs/training.md, run as they stand on the loans of the modeller's guide."""

import re

from tests.manual.shell import run_blocks, shell_blocks
from tests.support import ROOT


def test_the_examples_of_the_training_page(tmp_path):
    (python,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/training.md").read_text(), re.S)
    (tmp_path / "example.py").write_text(python)
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    make_loans = shell_blocks("guides/modeller.md")[0]
    run_blocks([make_loans, *shell_blocks("training.md"), "python ../example.py\n"], tmp_path, {})
    folder = tmp_path / "modelling"
    assert "assumed, not observed" in (folder / "card-with-rejects/report.html").read_text()
    card = (folder / "card/model.pmml").read_bytes()
    assert (folder / "same-card/model.pmml").read_bytes() == card
