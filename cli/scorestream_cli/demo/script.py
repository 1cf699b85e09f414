"""The demo, scene by scene."""

import shlex
import shutil
import sys
import time
from contextlib import closing, suppress
from datetime import UTC, datetime
from importlib.util import find_spec
from itertools import islice
from pathlib import Path
from random import Random

import msgspec
from rich.console import Console
from rich.live import Live
from rich.markup import escape

from scorestream_cli.common.extras import has_web_extra
from scorestream_cli.common.output import printable
from scorestream_cli.demo.applicants import (
    MODEL,
    Features,
    applicants,
    application,
    with_monthly_income,
)
from scorestream_cli.demo.dashboard import Dashboard, answer_line
from scorestream_cli.demo.services import DemoServices, open_services
from scorestream_cli.demo.traffic import Traffic
from scorestream_registry import Registry
from scorestream_registry.database.connection import writing
from scorestream_registry.monitoring.loan_outcomes import LoanOutcome, record_outcomes

_USUAL_APPLICATIONS = 4000
_FAULTY_APPLICATIONS = 1500
_PER_SECOND = 1000
_READING_SECONDS = 3


def run_demo(keep: bool) -> None:
    """Run the demo. With `keep`, stay up afterwards until interrupted."""
    console = Console(highlight=False, soft_wrap=True)
    console.print("\n[bold]scorestream[/] scores credit applications and keeps each on record.")
    console.print("[dim]The worker is the real one. The lender and its applicants are made up.")
    with open_services() as services, closing(Traffic(services)) as traffic:
        script = DemoScript(console, services, traffic)
        script.set_up()
        usual = script.score_applications()
        declined = script.explain_a_decline(usual)
        script.break_the_feed(usual)
        script.report(usual)
        script.suggest(declined, keep)
        if keep:
            with suppress(KeyboardInterrupt):
                script.open_the_web()
                script.stay_up()


class DemoScript:
    """Each public method is one scene."""

    def __init__(self, console: Console, services: DemoServices, traffic: Traffic) -> None:
        self._console = console
        self._services = services
        self._traffic = traffic
        self._say = console.print
        self._applicants = applicants(seed=3)
        self._has_monitor = find_spec("faust") is not None
        self._model = services.deploy_scorecard()

    def set_up(self) -> None:
        services = self._services
        self._scene("A lender goes live")
        self._done(f"Kafka, embedded, at {services.cluster.client['bootstrap.servers']}")
        self._done(f"An audit log in SQLite, in {services.folder}")
        count = len(self._model.characteristics)
        self._done(f"{MODEL}@1, a PMML scorecard of {count} characteristics, is live")
        services.start("worker")
        if self._has_monitor:
            # Any free port, since Prometheus may be scraping the usual one for a real monitor.
            services.start("monitor", "--metrics-port=0")
        with self._console.status("Waiting for the worker's first decision"):
            answers = self._traffic.exchange([next(self._applicants)], 1)
            [first] = [answer for batch in answers for answer in batch]
        self._done(f"The worker is up, and gave its first applicant a score of {first['score']:g}")

    def score_applications(self) -> Dashboard:
        self._scene(f"Applications arrive, {_PER_SECOND:,} a second")
        self._say("  Each decision is sealed in the audit log before it is published.")
        return self._show(list(islice(self._applicants, _USUAL_APPLICATIONS)))

    def explain_a_decline(self, dashboard: Dashboard) -> str:
        declines = [each for each in dashboard.decisions if each["outcome"] == "decline"]
        chosen = min(declines, key=lambda each: (-len(each["reasons"]), each["application_id"]))
        application_id = str(chosen["application_id"])
        self._scene(f"Why was {application_id} declined?")
        self._command("audit", "explain", application_id)
        if self._console.is_terminal:
            time.sleep(_READING_SECONDS)
        return application_id

    def break_the_feed(self, usual: Dashboard) -> None:
        self._scene("A form breaks, and sends monthly income as annual income")
        faulty = self._show(
            [with_monthly_income(each) for each in islice(self._applicants, _FAULTY_APPLICATIONS)]
        )
        shares = f"{usual.share('decline'):.0%} to {faulty.share('decline'):.0%}"
        self._say(f"  Every message is still valid, but declines have gone from {shares}.")
        if not self._has_monitor:
            self._say(
                "  The monitor would raise an alert now, but it is not installed. In a clone:"
            )
            self._say('  pip install ".[monitor]"', markup=False)
            return
        with self._console.status("Waiting for the monitor"):
            alerts = self._traffic.await_drift()
        self._say("  The monitor saw the drift, and published this to the alerts topic:\n")
        for alert in alerts:
            self._say(f"  [bold white on red] ALERT [/] [bold]{escape(alert['message'])}")

    def report(self, usual: Dashboard) -> None:
        self._scene("A report for the model's owner")
        random = Random(4)
        now = datetime.now(UTC)
        approved = (each for each in usual.decisions if each["outcome"] == "approve")
        outcomes = [
            LoanOutcome(each["application_id"], random.random() < each["bad_probability"], now)
            for each in approved
        ]
        with writing(self._services.engine) as connection:
            record_outcomes(connection, outcomes)
        self._say(f"  With made-up repayments for {len(outcomes):,} of the approved loans.")
        path = self._services.folder / "monitoring.html"
        self._command("report", "monitoring", MODEL, "--output", path.name)
        self._say(f"\n  Open it in a browser: [bold]{escape(path.as_uri())}")

    def suggest(self, declined: str, keep: bool) -> None:
        self._scene("Try next" + (", in another terminal" if keep else ""))
        settings = self._services.settings.items()
        lines = [f"export {k}={shlex.quote(v)}" for k, v in settings if keep or "KAFKA" not in k]
        if shutil.which("scorestream") is None:
            lines.append(f'export PATH={shlex.quote(str(Path(sys.executable).parent))}:"$PATH"')
        lines += [
            f"cd {shlex.quote(str(self._services.folder))}",
            f"scorestream model show {MODEL}",
            f"scorestream score {MODEL} applicants.csv",
            f"scorestream audit explain {declined} --json",
            "scorestream audit verify",
            f"scorestream submit {MODEL} applicants.csv" if keep else "scorestream demo --keep",
        ]
        for line in lines:
            self._say(f"  {line}", style="cyan", markup=False)
        if not keep:
            self._say("\n  The last stays up, with the web console, the HTTP API and Kafka.\n")

    def open_the_web(self) -> None:
        """Start the console, with a version that waits for a checker, and the HTTP API."""
        self._scene("The console, and decisions over HTTP")
        if not has_web_extra():
            self._say('  These are not installed. In a clone: pip install ".[web]"', markup=False)
            return
        services = self._services
        stricter = ["policy.decline_at_or_below=589", "policy.refer_at_or_below=609"]
        sample = services.folder / "sample.csv"
        Registry(services.engine).amend(MODEL, stricter, "A stricter cut-off", sample=sample)
        link = services.start_server("console", 8001)
        self._say(f"  Open the console in a browser: [bold]{escape(link)}\n")
        url = f"{services.start_server('serve', 8000)}/v1/models/{MODEL}/decisions"
        example = msgspec.json.encode(application("web-1", next(self._applicants))).decode()
        self._say(f"  curl {url} --json {shlex.quote(example)}", style="cyan", markup=False)

    def stay_up(self) -> None:
        cluster = self._services.cluster
        example = msgspec.json.encode(application("mine-1", next(self._applicants))).decode()
        self._scene("Or connect a producer of your own")
        self._say(f"  bootstrap.servers={cluster.client['bootstrap.servers']}", style="cyan")
        self._say(
            f"  Send to `{cluster.topics.applications}`, and read `{cluster.topics.decisions}`:"
        )
        self._say(f"  {example}", style="cyan", markup=False)
        self._say("\n  The embedded cluster keeps only the last 5 MB of each partition.")
        self._say("  Answers appear below. Press Ctrl-C to stop.\n")
        while True:
            self._traffic.alerts.clear()
            for answer in self._traffic.listen():
                self._say(" ", answer_line(answer))
            for alert in self._traffic.alerts:
                self._say(
                    f"  [bold]Alert {alert['state']}:[/] {escape(printable(alert['message']))}"
                )

    def _show(self, applicants: list[Features]) -> Dashboard:
        dashboard = Dashboard(len(applicants), self._model.config.policy)
        with Live(dashboard, console=self._console, auto_refresh=False, transient=True) as live:
            for answers in self._traffic.exchange(applicants, len(applicants) / _PER_SECOND):
                dashboard.add(answers)
                if answers:
                    live.refresh()
        self._console.print(dashboard, soft_wrap=False)
        return dashboard

    def _scene(self, title: str) -> None:
        self._say(f"\n[bold cyan]▌[/][bold]{title}[/]\n")

    def _done(self, text: str) -> None:
        self._say(f"  [green]✓[/] {escape(text)}")

    def _command(self, *arguments: str) -> None:
        self._say(f"  [dim]$[/] [cyan]scorestream {escape(shlex.join(arguments))}[/]\n")
        self._services.run(*arguments)
