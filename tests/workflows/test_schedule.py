"""The scheduler, on a clock that the tests move."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from panoworld import InputError
from panoworld_workflows import schedule
from panoworld_workflows.cron_job import cron_job
from panoworld_workflows.runs import RunRecord
from panoworld_workflows.schedule import Scheduler, Timetable

BERLIN = ZoneInfo("Europe/Berlin")


def due_times(cron, start, count):
    timetable, times = Timetable(cron, "Europe/Berlin"), [start.replace(tzinfo=BERLIN)]
    for _ in range(count):
        times.append(timetable.after(times[-1]))
    return [f"{moment.astimezone(BERLIN):%d %H:%M%z}" for moment in times[1:]]


def test_a_daily_time_comes_once_a_day_when_the_clocks_change():
    assert due_times("30 2 * * *", datetime(2027, 3, 27), 3) == ["27 02:30+0100", "28 03:00+0200", "29 02:30+0200"]
    assert due_times("30 2 * * *", datetime(2027, 10, 30), 3) == ["30 02:30+0200", "31 02:30+0200", "01 02:30+0100"]


def test_an_hourly_one_comes_in_both_of_the_repeated_hours():
    assert due_times("@hourly", datetime(2027, 10, 31, 1), 3) == ["31 02:00+0200", "31 02:00+0100", "31 03:00+0100"]


@pytest.mark.parametrize(
    ("cron", "zone", "message"),
    [
        ("0 3 * *", "UTC", "five fields"),
        ("* * * * * *", "UTC", "five fields"),
        ("61 * * * *", "UTC", "names no time"),
        ("0 0 30 2 *", "UTC", "names no time"),
        ("@reboot", "UTC", "names no time"),
        ("0 3 * * *", "Berlin", "not a time zone"),
        ("0 3 * * *", "../etc", "not a time zone"),
    ],
)
def test_a_wrong_schedule_is_refused(cron, zone, message):
    with pytest.raises(InputError, match=message):
        Timetable(cron, zone)


@pytest.mark.parametrize("cron", ["0 0 L * *", "0 0 * * 7", "0 0 * * mon#2"])
def test_a_schedule_that_kubernetes_cannot_read_is_not_printed(cron):
    with pytest.raises(InputError, match="Kubernetes"):
        cron_job("a", Timetable(cron, "UTC"), "refresh", ["run"], "image")


class World:
    """An hourly schedule whose runs last as many minutes as they are told to."""

    def __init__(self, workspace, monkeypatch):
        self.workspace, self.now, self.starts = str(workspace), datetime(2027, 1, 1, 0, 10, tzinfo=UTC), []
        clock = type("Clock", (datetime,), {"now": staticmethod(lambda _zone: self.now)})
        monkeypatch.setattr(schedule, "datetime", clock)
        monkeypatch.setattr(schedule, "sleep", lambda seconds: self.pass_minutes(seconds / 60))

    def pass_minutes(self, minutes):
        self.now += timedelta(minutes=minutes)

    def serve(self, *lengths):
        lengths = list(lengths)

        def start(record):
            self.starts.append(f"{self.now:%d %H:%M}")
            if isinstance(length := lengths.pop(0), BaseException):
                raise length
            self.pass_minutes(length)
            record.save_state({"status": "finished", "steps": {}})

        def prepare():
            return RunRecord.create(self.workspace, {"name": "a"})

        return Scheduler(self.workspace, "a", Timetable("0 * * * *", "UTC"), prepare, start).serve(len(lengths))


@pytest.fixture
def world(tmp_path, monkeypatch):
    return World(tmp_path, monkeypatch)


def test_a_long_run_is_followed_by_one_more_and_never_overlapped(world):
    world.serve(5, 200, 5, 5)
    assert world.starts == ["01 01:00", "01 02:00", "01 05:20", "01 06:00"]


def test_days_of_downtime_are_made_up_with_one_run(world):
    world.serve(5)
    world.pass_minutes(3 * 24 * 60)
    world.serve(5, 5)
    assert world.starts == ["01 01:00", "04 01:05", "04 02:00"]


def test_a_restart_repeats_no_run_but_one_that_it_cut_short(world):
    world.serve(5)
    with pytest.raises(KeyboardInterrupt):
        world.serve(KeyboardInterrupt())
    world.pass_minutes(10)
    world.serve(5)
    assert world.starts == ["01 01:00", "01 02:00", "01 02:10"]


def test_a_run_that_cannot_start_does_not_end_the_schedule(world):
    outcomes = world.serve(InputError("the cluster", "is away", "Wait"), 5)
    assert [run["status"] for run in outcomes] == ["failed", "finished"]
    assert world.starts == ["01 01:00", "01 02:00"]
