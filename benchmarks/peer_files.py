"""Scores a CSV file with pypmml or jpmml-evaluator, and prints the seconds that it took.

Each gets whole data frames, read and written by Arrow, and a JVM inside its own process.
Printed are the seconds to start, and the seconds a row of the fastest pass over the file.
"""

import math
import sys
import time

SECONDS = 6


def pypmml(path):
    from pypmml import Model, PMMLContext

    PMMLContext.getOrCreate(gateway="jpype")
    return Model.fromFile(path).predict


def jpmml_evaluator(path):
    from jpmml_evaluator import make_evaluator

    return make_evaluator(path, backend="jpype").evaluateAll


PEERS = {"pypmml": pypmml, "jpmml-evaluator": jpmml_evaluator}


def main():
    peer, pmml, table, output = sys.argv[1:]
    start = time.perf_counter()
    import pandas as pd
    import pyarrow.csv

    predict = PEERS[peer](pmml)
    start_up = time.perf_counter() - start
    best = math.inf
    end = time.perf_counter() + SECONDS
    while (start := time.perf_counter()) < end:
        applicants = pd.read_csv(table, engine="pyarrow", index_col="application_id")
        results = predict(applicants).set_index(applicants.index)
        pyarrow.csv.write_csv(pyarrow.Table.from_pandas(results), output)
        best = min(best, time.perf_counter() - start)
    print(start_up, best / len(applicants))
