"""Builds the Maven project in benchmarks/jvm, and runs its classes."""

import os
from pathlib import Path

from ops.local.kafka import java
from ops.local.process import program, run

PROJECT = Path(__file__).with_name("jvm")
_TARGET = PROJECT / "target"
# The throughput collector, with a young generation large enough that a batch dies in it.
_OPTIONS = [
    "-XX:+UseParallelGC",
    "-Xms1g",
    "-Xmx2g",
    "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
]


def java_command(class_name: str) -> list[str]:
    """Return the command line of a class in scorestream.bench, compiled if its source is newer."""
    built = _TARGET / "built"
    sources = [PROJECT / "pom.xml", *PROJECT.glob("src/**/*.java")]
    if not built.exists() or built.stat().st_mtime < max(path.stat().st_mtime for path in sources):
        goals = ["compile", "dependency:copy-dependencies"]
        run([program("mvn", "maven"), "--quiet", "--batch-mode", *goals], cwd=PROJECT)
        built.touch()
    class_path = os.pathsep.join([str(_TARGET / "classes"), str(_TARGET / "dependency" / "*")])
    return [java(), *_OPTIONS, "-cp", class_path, f"scorestream.bench.{class_name}"]
