"""Long code is cut into parts, threads share it, and it is freed with its model."""

import gc
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from scorestream.pmml.native.kernel import Kernel
from scorestream.pmml.native.registers import Variable
from scorestream.pmml.values import Strings
from tests.support import ROOT
from tests.support.pmml import linear, model_of, pmml, raw
from tests.support.random_cards import applications, random_card


def run(kernel, values):
    program = kernel.compile(kernel.code.integer(0))
    matrix = np.array([values], float)
    return program.run(matrix, np.zeros(matrix.shape, np.uint8), Strings())[0]


def test_values_cross_the_cuts_in_long_branches_and_loops():
    kernel = Kernel(1)
    code, x = kernel.code, kernel.value(0)

    def add_one_at_a_time(total, count):
        for _ in range(count):
            total.value += 1.0

    total = Variable(x)
    add_one_at_a_time(total, 2000)
    with code.when(x > 0, total), code.loop(3, total) as turn:
        add_one_at_a_time(total, 6000)
        total.value += turn.to_number() * x
    kernel.result_numbers("total")[0] = total.value
    assert run(kernel, [-1, 10])["total"].tolist() == [1999, 2010 + 3 * 6000 + (0 + 1 + 2) * 10]


def test_an_exception_in_a_python_function_reaches_the_caller():
    kernel = Kernel(1)
    inverse = kernel.call_python(lambda strings, numbers: 1 / numbers[0], [kernel.value(0)])
    kernel.result_numbers("inverse")[0] = inverse
    with pytest.raises(ZeroDivisionError):
        run(kernel, [1, 0])


def test_threads_share_a_model():
    card = random_card(3)
    model = model_of(card.pmml)
    batches = [applications(card, 2000, seed) for seed in range(4)]
    with ThreadPoolExecutor(4) as threads:
        together = list(
            threads.map(lambda b: list(model.encode(model.score_records(b))), batches * 3)
        )
    assert together == [list(model.encode(model.score_records(batch))) for batch in batches] * 3


def test_machine_code_is_freed_with_its_model():
    model = model_of(pmml(linear(x=2)))
    assert raw(model, x=2) == 4
    machine_code = weakref.ref(model.card.scorer.compiled.program.machine_code)
    del model
    gc.collect()
    assert machine_code() is None


# Threads that fill a cache at once each get a copy, and the cache keeps only the last.
WITH_NO_COPY_KEPT = """
import sys

from tests.support.cards import card

model = card()
for name, module in list(sys.modules.items()):
    for member, value in list(vars(module).items()) if name.startswith("scorestream.") else ():
        if hasattr(value, "cache_clear") and value.__wrapped__.__code__.co_argcount == 0:
            setattr(module, member, value.__wrapped__)
application = {"income": 20_000, "home": "rent"}
print(model.score(application).score, model.encode(model.score_records([application])))
"""


def test_shared_machine_code_outlives_its_place_in_a_cache():
    result = subprocess.run(
        [sys.executable, "-c", WITH_NO_COPY_KEPT], cwd=ROOT, capture_output=True, text=True
    )

    assert result.returncode == 0, result.stderr
    assert result.stdout.count("530") >= 2
