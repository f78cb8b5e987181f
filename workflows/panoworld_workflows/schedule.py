"""Runs something on a cron schedule: never twice at once, and once, not many times, after downtime.

WORKSPACE/schedules/RECIPE/state.json    up to when the schedule has been served, and the run in hand
"""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from time import sleep
from typing import Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from croniter import CroniterError, croniter

from panoworld import storage
from panoworld.errors import InputError
from panoworld_actors.leases import Lease, hold
from panoworld_workflows.runs import RunRecord
from panoworld_workflows.submission import follow

_LONGEST_SLEEP = 30  # a suspended machine's sleep does not count the time away


@dataclass(frozen=True)
class Timetable:
    cron: str
    timezone: str

    def __post_init__(self) -> None:
        try:
            ZoneInfo(self.timezone)
        except ZoneInfoNotFoundError, ValueError, OSError:
            raise InputError(self.timezone, "is not a time zone", "Use a name such as UTC or Europe/Berlin") from None
        fix = 'Give minute, hour, day, month and weekday in quotes, such as "0 3 * * *", or @daily'
        if len(self.cron.split()) != 5 and not self.cron.startswith("@"):
            raise InputError(self.cron, "is not a cron expression of five fields", fix)
        try:
            self.after(datetime.now(UTC))
        except CroniterError as error:
            raise InputError(self.cron, f"names no time ({str(error).rstrip('.')})", fix) from None

    def after(self, moment: datetime) -> datetime:
        """The next time that is due. When clocks go back, a set time of day that comes twice is due once."""
        times = croniter(self.cron, moment.astimezone(ZoneInfo(self.timezone)))
        every_hour = times.expanded[1] == ["*"]
        while True:
            due: datetime = times.get_next(datetime)
            due = due.astimezone(UTC)
            if every_hour or not due.astimezone(ZoneInfo(self.timezone)).fold:
                return due


class Scheduler:
    """`prepare` records a run, and `start` carries it out or submits it."""

    def __init__(
        self,
        workspace: str,
        name: str,
        timetable: Timetable,
        prepare: Callable[[], RunRecord],
        start: Callable[[RunRecord], None],
    ) -> None:
        self._workspace, self._name, self._timetable = storage.absolute(workspace), name, timetable
        self._prepare, self._start = prepare, start
        self._folder = storage.join(self._workspace, "schedules", name)
        self._file = storage.join(self._folder, "state.json")

    def serve(self, runs: int | None = None) -> list[dict[str, Any]]:
        """Until interrupted, or for this many `runs`. A second scheduler of the same recipe stands by."""
        outcomes: list[dict[str, Any]] = []
        with hold(self._folder, f"the schedule of {self._name}") as lease:
            if not storage.exists(self._file):
                self._save(datetime.now(UTC))
            while runs is None or len(outcomes) < runs:
                try:
                    outcome = self._next_run(lease)
                except OSError as error:
                    print(f"The schedule waits for storage: {error}", file=sys.stderr)
                    sleep(_LONGEST_SLEEP)
                    continue
                print(
                    f"Run {outcome['run'] or 'not started'}: {outcome['error'] or outcome['status']}", file=sys.stderr
                )
                outcomes += [outcome] if runs else []
        return outcomes

    def _next_run(self, lease: Lease) -> dict[str, Any]:
        state = storage.read_json(self._file)
        served = datetime.fromisoformat(state["served_until"])
        if state["run"]:  # the last scheduler stopped during this run, which may have outlived it
            record = RunRecord(self._workspace, state["run"])
            if storage.exists(record.folder) and follow(record, logs=False)["status"] != "interrupted":
                served = datetime.fromisoformat(state["began"])
            self._save(served)
        due = self._timetable.after(served)
        when = "Next run:" if due > datetime.now(UTC) else "Making up for the runs due since"
        print(f"{when} {due.astimezone(ZoneInfo(self._timetable.timezone)):%Y-%m-%d %H:%M %Z}", file=sys.stderr)
        while (began := datetime.now(UTC)) < due:
            sleep(min((due - began).total_seconds(), _LONGEST_SLEEP))
        lease.confirm()
        try:
            record = self._prepare()
            self._save(served, record.id, began)
            self._start(record)
            outcome = follow(record, logs=False)
        except InputError as error:  # tomorrow the recipe may be mended, or the cluster back
            outcome = {"run": None, "status": "failed", "error": str(error)}
        self._save(began)
        return outcome

    def _save(self, served: datetime, run: str | None = None, began: datetime | None = None) -> None:
        storage.write_json(
            self._file, {"served_until": served.isoformat(), "run": run, "began": began and began.isoformat()}
        )
