import click
import pytest
from click.testing import CliRunner

from scorestream.errors import ScorestreamError
from scorestream_cli.common.settings import client_settings, database_url, section
from scorestream_cli.main import scorestream
from scorestream_worker.settings import WorkerOptions
from tests.support import environment


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("os.environ", environment())
    return tmp_path


def test_a_flag_beats_the_environment_which_beats_the_file(folder, monkeypatch):
    def upgrade(*flags):
        CliRunner().invoke(scorestream, ["db", "upgrade", *flags], catch_exceptions=False)
        return sorted(path.stem for path in folder.glob("*.db"))

    (folder / "scorestream.toml").write_text('[database]\nurl = "sqlite:///file.db"')
    assert upgrade() == ["file"]
    monkeypatch.setenv("SCORESTREAM_DATABASE_URL", "sqlite:///variable.db")
    assert upgrade("--database-url", "sqlite:///flag.db") == ["file", "flag"]
    assert upgrade() == ["file", "flag", "variable"]


def test_kafka_keys_pass_through_however_they_are_written(folder, monkeypatch):
    toml = '[kafka]\nbootstrap_servers = ["a:1", "b:1"]\nlinger.ms = 5\n"client.id" = "mine"'
    (folder / "scorestream.toml").write_text(toml)
    monkeypatch.setenv("SCORESTREAM_KAFKA_LINGER_MS", "7")
    assert client_settings() == {
        "bootstrap.servers": "a:1,b:1",
        "linger.ms": "7",
        "client.id": "mine",
    }


def test_a_secret_may_come_from_a_file(folder, monkeypatch):
    (folder / "url").write_text("sqlite:///secret.db\n")
    monkeypatch.setenv("SCORESTREAM_DATABASE_URL_FILE", "url")
    assert database_url() == "sqlite:///secret.db"


@pytest.mark.parametrize(
    ("toml", "named"),
    [("[worker]\nproceses = 2", "proceses"), ("[wroker]", "wroker"), ("[worker", "line 1|end of")],
)
def test_a_mistake_in_the_file_is_named(folder, toml, named):
    (folder / "scorestream.toml").write_text(toml)
    with pytest.raises(ScorestreamError, match=named):
        section("worker", WorkerOptions)


def test_every_command_has_an_example_in_its_help():
    def commands(command, path):
        yield path, command
        if isinstance(command, click.Group):
            context = click.Context(command)
            for name in command.list_commands(context):
                yield from commands(command.get_command(context, name), f"{path} {name}")

    found = dict(commands(scorestream, "scorestream"))
    assert "scorestream model deploy" in found
    assert [
        path for path, command in found.items() if path not in command.help.partition("Example")[2]
    ] == []
