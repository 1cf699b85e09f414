"""JPMML-Evaluator, in a process of its own, since a JVM takes over its host's signals."""

from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context


def evaluate(jobs):
    """Return, for each PMML and its applications, each one's results or its error as text."""
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        return process.submit(_evaluate, jobs).result()


def _evaluate(jobs):
    from jpmml_evaluator import JavaError, make_backend, make_evaluator

    def results(evaluator, application):
        try:
            return evaluator.evaluate(application)
        except JavaError as error:
            return str(error)

    backend = make_backend("jpype")
    evaluators = ((make_evaluator(pmml, backend), applications) for pmml, applications in jobs)
    return [[results(evaluator, row) for row in rows] for evaluator, rows in evaluators]
