"""Running a command in this process, which spares each test the imports."""

import json

from click.testing import CliRunner

from scorestream_cli.main import scorestream


def invoke(*arguments, env=None, status=0):
    words = list(map(str, arguments))
    result = CliRunner().invoke(scorestream, words, env=env, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def figures(*arguments, **details):
    return json.loads(invoke(*arguments, "--json", **details).stdout)


def table(path, header, rows):
    path.write_text("\n".join([header, *(",".join(map(str, row)) for row in rows)]) + "\n")
    return path
