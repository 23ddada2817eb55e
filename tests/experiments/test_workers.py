"""Local processes, and a real Dask cluster on 127.0.0.1."""

import socket

import pytest
from distributed import LocalCluster
from pandas.testing import assert_frame_equal

from robust_agents import run_experiment
from robust_gym.evaluation import cluster as remote
from tests.experiments import cases
from tests.experiments.cases import mixed, tiny

LOCAL = {"host": "127.0.0.1", "scheduler_port": 0, "dashboard_address": "127.0.0.1:0"}


@pytest.mark.slow
def test_rows_are_the_same_with_one_job_two_jobs_and_a_cluster(tmp_path):
    one = run_experiment(mixed(), tmp_path / "one").episodes
    assert_frame_equal(run_experiment(mixed(), tmp_path / "two", n_jobs=2).episodes, one)
    with LocalCluster(n_workers=2, threads_per_worker=2, **LOCAL) as cluster:
        report = run_experiment(mixed(), tmp_path / "dask", scheduler=cluster.scheduler_address)
        assert cluster.scheduler.n_tasks == 6
    assert_frame_equal(report.episodes, one)


@pytest.mark.slow
def test_a_run_that_kills_its_worker_takes_no_other_with_it(tmp_path):
    with pytest.warns(UserWarning, match="seed 1.*died twice"):
        report = run_experiment(tiny(f"{cases.__name__}:Dies", seeds=4), tmp_path, n_jobs=2)
    assert set(report.episodes["train_seed"]) == {0, 2, 3}


@pytest.mark.slow
def test_the_same_on_a_cluster_of_one_worker(tmp_path):
    options = {"threads_per_worker": 1, "scheduler_kwargs": {"allowed_failures": 1}, **LOCAL}
    experiment = tiny(f"{cases.__name__}:Dies")
    with LocalCluster(n_workers=1, **options) as cluster:  # noqa: SIM117
        with pytest.warns(UserWarning, match="seed 1: KilledWorker"):
            report = run_experiment(experiment, tmp_path, scheduler=cluster.scheduler_address)
    assert set(report.episodes["train_seed"]) == {0, 2}


def test_an_unreachable_or_empty_cluster_fails_by_name(tmp_path, monkeypatch):
    monkeypatch.setattr(remote, "CONNECT_SECONDS", 0.5)
    monkeypatch.setattr(remote, "WORKER_SECONDS", 0.2)
    with socket.socket() as ours:  # bound, so that it is nobody else's, but not listening
        ours.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{ours.getsockname()[1]}"
        with pytest.raises(ConnectionError, match=f"Cannot reach a Dask scheduler at {address}"):
            run_experiment(tiny(), tmp_path, scheduler=address)
    with LocalCluster(n_workers=0, **LOCAL) as cluster:  # noqa: SIM117
        with pytest.raises(ConnectionError, match="has no workers"):
            run_experiment(tiny(), tmp_path, scheduler=cluster.scheduler_address)
    with pytest.raises(ValueError, match="not both"):
        run_experiment(tiny(), tmp_path, n_jobs=2, scheduler=address)
