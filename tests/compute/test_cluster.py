import operator
import os
import shutil
import signal
import socket
import time
import traceback
from contextlib import contextmanager
from functools import partial
from ipaddress import ip_address

import dask.config
import numpy as np
import psutil
import pytest
from pydantic import TypeAdapter, ValidationError
from scipy import sparse
from threadpoolctl import threadpool_limits

from oddsmith.classifier import training
from oddsmith.classifier.persistence.serialising import pack
from oddsmith.classifier.recipe.recipe import Recipe
from oddsmith.classifier.recipe.resampling import Resampling
from oddsmith.classifier.validation import cross_validation
from oddsmith.errors import InvalidInputError, OddsmithError
from oddsmith.service import settings
from oddsmith.service.compute import cluster as on_cluster
from oddsmith.service.compute import tasks
from oddsmith.service.compute.tables import open_table
from oddsmith.service.settings import Settings
from tests import service
from tests.classifier import tables
from tests.classifier.tables import LR, NB
from tests.compute import steps
from tests.compute.clusters import running_cluster
from tests.embedding.encoders import tickets, tiny_encoder
from tests.service import eventually

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def shared_cluster():
    with running_cluster(2, OPENBLAS_NUM_THREADS="2") as cluster:
        yield cluster


@pytest.fixture
def cluster(shared_cluster):
    """Two workers. A test that kills one adds another."""
    shared_cluster.await_workers(2)
    return shared_cluster


@pytest.fixture
def impatient():
    with dask.config.set({"distributed.comm.timeouts.connect": "3s"}):
        yield


def opened(chunks, address):
    return open_table(chunks, Settings(dask_scheduler=address, dask_min_rows=1))


@contextmanager
def numbers(address, count=10):
    with opened(steps.Counting(count), address) as table:
        yield table.read([])


def mixed(rows, classes):
    random = np.random.default_rng(0)
    labels = random.integers(classes, size=rows)
    words = random.zipf(1.5, (rows, 6)) % 300 + 3 * labels[:, None]
    return {
        "size": np.where(random.random(rows) < 0.05, None, random.normal(labels, 2)).tolist(),
        "age": (random.normal(0, 1 + labels) * 1e3).tolist(),
        "colour": [f"shade {code}" for code in random.integers(4 + labels)],
        "text": [" ".join(f"word{word}" for word in own) for own in words],
        "y": [f"class {label}" for label in labels],
    }


def bits(value):
    """All that a result holds, with each number as its bytes."""
    if sparse.issparse(value):
        return bits(value.toarray())
    if isinstance(value, np.ndarray | np.generic | float):
        array = np.asarray(value)
        return array.tolist() if array.dtype == object else (array.shape, array.tobytes())
    if isinstance(value, list | tuple):
        return [bits(each) for each in value]
    if isinstance(value, dict):
        return {key: bits(each) for key, each in value.items()}
    fields = getattr(value, "__dataclass_fields__", None)
    return {name: bits(getattr(value, name)) for name in fields} if fields else value


def train(table, progress=lambda _: None, **recipe):
    return pack(training.train(table, Recipe(target="y", **recipe), progress))


def cross_validate(table, resampling, **recipe):
    method = TypeAdapter(Resampling).validate_python(resampling)
    return cross_validation.cross_validate(table, Recipe(target="y", **recipe), method, None, lambda _: None)


def locally(work, chunks):
    with threadpool_limits(1), open_table(chunks, Settings()) as table:
        return bits(work(table))


def chunks_of(frame):
    chunks = tables.table(frame, rows_each=300).chunks
    return steps.Batches(chunks.columns, chunks.batches)


def test_maps_keeps_and_selections_come_back_in_order(cluster):
    with numbers(cluster.address, 101) as each:
        squares = each.map(operator.mul, each).keep()
        sums = squares.map(operator.add, list(range(0, 1010, 10)))
        assert list(sums.map(operator.sub, each.keep())) == [n * n + 9 * n for n in range(101)]
        chosen = sums.select([100, 3, 50]).map(operator.add, [1, 2, 3])
        assert list(chosen) == list(chosen.keep()) == [11001, 41, 3003]
        assert list(each.select([])) == []


def test_both_workers_compute_on_one_blas_thread_and_on_loopback(cluster):
    with numbers(cluster.address) as each:
        assert len(set(each.map(steps.process_id)) - {os.getpid()}) == 2
        assert list(each.map(steps.blas_threads)) == [{1}] * 10
    for process in cluster.processes:
        if process.poll() is None:
            assert all(
                ip_address(each.laddr.ip).is_loopback
                for each in psutil.Process(process.pid).net_connections()
            )


def test_kept_values_are_computed_once_and_freed_when_let_go(cluster, tmp_path):
    with numbers(cluster.address) as each:
        kept = each.map(partial(steps.leave_mark, tmp_path)).keep()
        marks = set(tmp_path.iterdir())
        assert [sum(kept) for _ in range(3)] == [45] * 3
        assert set(tmp_path.iterdir()) == marks
        del kept
        eventually(lambda: cluster.task_count() == 0)


def test_a_large_step_reaches_each_worker_once(cluster):
    with numbers(cluster.address, 40) as each:
        assert len(set(each.map(steps.Heavy()))) <= 2


def test_only_a_few_tasks_run_ahead_of_a_slow_reader(cluster, tmp_path):
    with numbers(cluster.address, 1000) as each:
        reading = iter(each.map(partial(steps.leave_mark, tmp_path)))
        assert next(reading) == 0
        time.sleep(0.3)
        most = (2 * on_cluster.TASKS_AHEAD_PER_THREAD + 1) * on_cluster.MAX_PARTITIONS_PER_TASK
        assert len(list(tmp_path.iterdir())) <= most


@pytest.mark.parametrize("use", [list, operator.methodcaller("keep")])
def test_the_first_error_arrives_as_itself_and_stays_out_of_the_clusters_log(cluster, use):
    with numbers(cluster.address) as each, pytest.raises(InvalidInputError, match="Partition 4 ") as caught:
        use(each.map(partial(steps.refuse_from, 4)))
    assert caught.value.code == "bad_cell"
    assert traceback.extract_tb(caught.tb)[-1].name == "refuse_from"
    assert "secret" not in cluster.log.read_text()


@pytest.mark.parametrize(
    ("classes", "work"),
    [
        (2, partial(train, algorithm=NB, calibration="sigmoid")),
        (3, partial(train, algorithm=LR)),
        (3, partial(train, algorithm=LR, smooth=True, interactions=[["size", "colour"]], penalty="learned")),
        (2, partial(train, algorithm=LR, interactions="auto", monotone={"size": "decreasing"}, l1=1)),
        (
            2,
            partial(
                cross_validate, resampling={"method": "kfold", "folds": 3}, algorithm=LR, exclude=["text"]
            ),
        ),
        (3, partial(cross_validate, resampling={"method": "leave_one_out"}, algorithm=NB)),
    ],
)
def test_results_equal_the_local_ones_bit_for_bit(cluster, classes, work):
    chunks = chunks_of(mixed(1200, classes))
    with threadpool_limits(1), opened(chunks, cluster.address) as table:
        assert bits(work(table)) == locally(work, chunks)


def test_a_worker_killed_in_mid_fit_costs_only_time(cluster):
    chunks, work = chunks_of(mixed(1200, 2)), partial(train, algorithm=LR, exclude=["text"])
    killed = []

    def kill_one_that_keeps_values(_):
        held = cluster.client.has_what()
        if not killed and all(held.values()):
            killed.extend(cluster.client.run(os.getpid, workers=[min(held)]).values())
            os.kill(killed[0], signal.SIGKILL)
            cluster.add_worker()

    with threadpool_limits(1), opened(chunks, cluster.address) as table:
        assert bits(work(table, kill_one_that_keeps_values)) == locally(work, chunks)
    assert killed


def test_a_worker_of_another_release_is_refused(cluster, monkeypatch):
    monkeypatch.setattr(tasks, "installed_releases", lambda: "oddsmith 99")
    with numbers(cluster.address) as each, pytest.raises(OddsmithError, match="the service has oddsmith 99"):
        list(each)


def test_small_datasets_never_call_the_scheduler_and_large_ones_say_that_it_is_silent(impatient):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        given = Settings(dask_scheduler=f"tcp://127.0.0.1:{closed.getsockname()[1]}", dask_min_rows=4)
        with open_table(steps.Counting(3), given) as table:
            assert set(table.read([]).map(steps.process_id)) == {os.getpid()}
        with (
            pytest.raises(OddsmithError, match="did not answer") as caught,
            open_table(steps.Counting(4), given),
        ):
            pass
    assert caught.value.code == "cluster_unavailable"


def test_a_job_does_not_wait_for_ever_for_workers_or_a_scheduler_that_are_gone(impatient):
    with running_cluster(1) as cluster, numbers(cluster.address, 100) as each:
        reading = iter(each)
        assert next(reading) == 0
        cluster.processes[-1].kill()
        with pytest.raises(OddsmithError, match="no workers"):
            list(reading)
        cluster.client.close()
        cluster.scheduler.kill()
        with pytest.raises(OddsmithError, match="lost the cluster's scheduler"):
            list(each)


@pytest.mark.parametrize(
    ("address", "advice"), [("tcp://scheduler.invalid:8786", "Postgres"), ("scheduler.invalid", "HOST:8786")]
)
def test_a_scheduler_that_could_never_work_is_refused(address, advice):
    with pytest.raises(ValidationError, match=advice):
        Settings(database_url="sqlite:///store.db", dask_scheduler=address)


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setattr(settings, "find_spec", lambda _: None)
    with pytest.raises(ValidationError, match=r"\[cluster\]"):
        Settings(dask_scheduler="tcp://127.0.0.1:8786")


def test_the_service_trains_evaluates_scores_and_cancels_on_the_cluster(cluster, database_url):
    recipe = {"dataset": "rows", "target": "y", "algorithm": NB, "exclude": ["text"]}

    def results(api):
        model = api.post("/models", **recipe)
        options = {"resampling": {"method": "holdout"}, "by": ["colour", "size"]}
        evaluation = api.post("/evaluations/cross-validation", **recipe, **options)
        scored = api.post(f"/models/{model['id']}/score", dataset="rows")
        rows = api.http.get(f"/datasets/{scored['id']}/rows?format=csv").raise_for_status().content
        return model["fit"], evaluation["metrics"], evaluation["segments"], scored["columns"], rows

    with service.serve(database_url, "--job-workers", "1") as api:
        api.upload(mixed(20_002, 2), name="rows", types="text:text")
        expected = results(api)
    on_dask = {"dask_scheduler": cluster.address, "dask_min_rows": 20_000}
    with service.serve(database_url, "--job-workers", "1", **on_dask) as api:
        before = cluster.finished_count()
        assert results(api) == expected
        assert cluster.finished_count() > before

        slow = recipe | {"algorithm": LR, "exclude": [], "resampling": {"method": "kfold", "repeats": 20}}
        job = api.http.post("/evaluations/cross-validation?wait=0", json=slow).json()["id"]
        eventually(lambda: all(cluster.client.has_what().values()))
        api.http.post(f"/jobs/{job}/cancel").raise_for_status()
        assert api.ended(job)["status"] == "cancelled"
        eventually(lambda: cluster.task_count() == 0 and not any(cluster.client.has_what().values()))


def test_workers_take_an_encoder_from_the_store(cluster, database_url, tmp_path):
    encoder = tiny_encoder(tmp_path / "encoder", seed=4)

    def fit(api):
        """The dataset is deleted, so that the next fit finds no vectors."""
        dataset = api.upload(tickets(20_002), types="text:text")["id"]
        model = api.post(
            "/models", dataset=dataset, target="y", algorithm=LR, encoder=encoder, keep_words=False
        )
        api.http.delete(f"/datasets/{dataset}").raise_for_status()
        return model["fit"]

    with service.serve(database_url, "--job-workers", "1", encoders=encoder) as api:
        expected = fit(api)
    shutil.rmtree(encoder)
    with service.serve(
        database_url, "--job-workers", "1", dask_scheduler=cluster.address, dask_min_rows=20_000
    ) as api:
        before = cluster.finished_count()
        assert fit(api) == expected and cluster.finished_count() > before
