"""When runs happen: on a clock that the tests move, over replicas, and beside a person's own changes."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import pytest
import sqlalchemy as sa

from oddsmith.service.db.tables import jobs, monitors
from oddsmith.service.jobs import attempt, leases
from oddsmith.service.monitor import run, schedule
from oddsmith.service.settings import Settings
from tests.clock import Clock
from tests.monitor.life import Life
from tests.service import eventually, serve

pytestmark = pytest.mark.slow


def next_run(life):
    return datetime.fromisoformat(life.api.get(f"{life.path}/monitor")["next_run_at"])


def test_a_window_crosses_midnight_and_months_and_missed_runs_happen_once(database_url, tmp_path):
    clock = Clock(tmp_path)
    midnight = datetime(datetime.now(UTC).year + 1, 2, 1, tzinfo=UTC)

    def go_to(**after_midnight):
        api.get(f"{life.path}/recording")  # which stores the buffered predictions
        clock.set(midnight + timedelta(**after_midnight))

    def run_at(**after_midnight):
        runs = len(life.events())
        go_to(**after_midnight)
        eventually(lambda: len(life.events()) > runs and api.get("/jobs")["items"][0]["ended_at"])
        return life.events()[runs:]

    with clock.serve(database_url) as api:
        life = Life(api)
        life.deploy(life.applicants(1000))
        go_to(hours=-1)
        life.put("monitor", window_days=1.5)
        first = next_run(life)
        january, february = life.applicants(300), life.applicants(200)
        life.predict(january)
        go_to(hours=1)
        life.live_through(february)
        life.tell(january.ref, january.y)
        assert life.types() == ["promoted"]

        (event,) = run_at(hours=24)
        assert "500 predictions in the last 1.5 days" in event["text"]
        periods = api.post("/drift-checks", model=life.name, period="month")["periods"]
        assert [(each["start"][5:], each["labelled_rows"]) for each in periods] == [
            ("01-01", 300),
            ("02-01", 200),
        ]
        assert (
            api.post("/evaluations/test", model=life.name, traffic={"before": str(midnight.date())})[
                "row_count"
            ]
            == 300
        )
        go_to(hours=36)
        assert "200 predictions" in life.run()["healthy"]["text"]

        # Forty runs are missed. The outcomes of the rows that come next take longer than the window.
        assert [each["type"] for each in run_at(days=41, hours=12)] == ["no_traffic"]
        assert next_run(life) == pytest.approx(first + timedelta(days=41), abs=timedelta(milliseconds=1))
        late = life.applicants(1000, slope=-2)
        life.predict(late)
        assert [each["type"] for each in run_at(days=42)] == ["failed"]
        assert [each["type"] for each in run_at(days=70)] == ["no_traffic"]
        life.tell(late.ref, late.y)
        life.put("monitor", window_days=40, retrain="on_alarm")
        assert [each["type"] for each in run_at(days=71)] == ["alarm", "promoted"]

        go_to(days=71, hours=1)
        api.http.delete(f"{life.path}/monitor")
        go_to(days=100)  # January's and February's rows have expired, and the dataset still has them
        assert life.retrain(traffic={})["row_count"] == 2500


@pytest.fixture
def life(database):
    """A monitored name whose world has changed, on a server that then runs no job itself."""
    with serve(database.url) as api:
        life = Life(api)
        life.deploy(life.applicants(300))
        life.train(promote=False)
        life.put("monitor", retrain="on_alarm")
        life.live_through(life.applicants(1000, slope=-2))
    with serve(database.url, "--job-workers", "0") as life.api:
        yield life


def make_due(database):
    with database.write() as connection:
        connection.execute(monitors.update().values(next_run_at=monitors.c.next_run_at - 5 * 86_400))


def runs(database):
    with database.read() as connection:
        return connection.execute(sa.select(jobs).where(jobs.c.kind == "monitor")).all()


def work(database):
    """Makes one attempt at the next run, in this process."""
    lease = eventually(lambda: leases.claim(database, leases.JobFilter(["monitor"]), 600))
    with suppress(KeyboardInterrupt):
        attempt.run(run.MONITOR, attempt.Attempt(database, Settings(), lease, lambda _: None))
    return lease


def before_it_ends(monkeypatch, act):
    """Has `act` happen once, when a run has retrained and is about to store that."""
    finish, acts = run._Run.finish, [act]

    def meddled(*arguments):
        while acts:
            acts.pop()()
        finish(*arguments)

    monkeypatch.setattr(run._Run, "finish", meddled)


def crash():
    raise KeyboardInterrupt


def test_replicas_queue_a_run_once(database, life):
    for count in (1, 2):
        make_due(database)
        with ThreadPoolExecutor(4) as replicas:
            list(replicas.map(schedule.queue_due_runs, [database] * 8))
        assert len(runs(database)) == count
        assert next_run(life) > datetime.now(UTC)
        work(database)
        life.put("monitor", every_seconds=80_000)


def test_a_run_is_not_queued_again_after_a_crash_before_its_next_time_is_stored(database, life):
    make_due(database)
    with database.read() as connection:
        due_at = connection.scalar(sa.select(monitors.c.next_run_at))
    schedule.queue_due_runs(database)
    work(database)
    with database.write() as connection:
        connection.execute(monitors.update().values(next_run_at=due_at))
    eventually(lambda: next_run(life) > datetime.now(UTC))
    assert len(runs(database)) == 1


def test_it_gives_way_to_a_person_who_promotes_meanwhile(database, life, monkeypatch):
    before_it_ends(monkeypatch, lambda: life.put("live", version=2))
    make_due(database)
    work(database)
    assert (life.live, life.types()[1:]) == (2, ["alarm", "promoted", "held_back"])
    assert "another version went live meanwhile" in life.events()[-1]["text"]


@pytest.mark.parametrize("is_promoted", [False, True])
def test_a_run_resumes_after_its_check(database, life, monkeypatch, is_promoted):
    before_it_ends(monkeypatch, crash)
    make_due(database)
    leases.record_crash(database, work(database), leases.LEASE_EXPIRED)
    if is_promoted:
        life.put("live", version=2)
    work(database)
    assert life.types()[1:] == ["alarm", "promoted", *["held_back"] * is_promoted]
    assert (life.live, life.versions("datasets")) == (2 if is_promoted else 3, [1, 2])


@pytest.mark.parametrize("route", ["monitor", "recording", "settings"])
def test_a_run_stores_nothing_once_it_is_no_longer_wanted(database, life, monkeypatch, route):
    def end():
        return life.put("monitor") if route == "settings" else life.api.http.delete(f"{life.path}/{route}")

    before_it_ends(monkeypatch, end)
    make_due(database)
    work(database)
    assert (life.types()[1:], life.versions("models"), life.versions("datasets")) == (["alarm"], [1, 2], [1])
    assert runs(database)[0].ended_at


@pytest.mark.parametrize("how", ["cancelled", "out_of_memory"])
def test_a_run_that_is_lost_ends_in_an_event(database, life, monkeypatch, how):
    before_it_ends(monkeypatch, crash)
    make_due(database)
    lease = work(database)
    if how == "cancelled":
        life.api.post(f"/jobs/{lease.job_id}/cancel")
    else:
        leases.fail(database, lease, leases.KILLED, [])
    assert eventually(lambda: life.api.get(f"{life.path}/monitor")["last_result"]) == ["alarm", "failed"]
    assert how in life.events()[-1]["text"]
