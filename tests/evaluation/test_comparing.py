import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from robust_gym import Report
from robust_gym.evaluation.report.comparing import difference

RANGES = {"near": [0, 10], "far": [-100, 100]}


def report_of(returns, ranges=RANGES, **settings):
    """`returns[task, policy]` is `(runs, worlds, episodes)`."""
    rows = [
        (task, policy, run, "x", float(world), float(world), episode, value)
        for (task, policy), values in returns.items()
        for (run, world, episode), value in np.ndenumerate(np.array(values, float))
    ]
    columns = ["task", "policy", "run", "parameter", "value", "x", "episode", "episode_return"]
    own = {"env": "e", "grid": {"x": [0, 1]}, "nominal": {"x": 0}, "cross": False}
    tasks = {task: own | {"score_range": ranges[task]} for task, _ in returns}
    shared = {"grid": {}, "nominal": {}, "cross": False, "tasks": tasks}
    return Report(pd.DataFrame(rows, columns=columns), shared | settings)


def runs(*means):
    return [[[mean - 1], [mean + 1]] for mean in means]


def test_the_aggregate_is_the_interquartile_mean_of_normalised_runs():
    report = report_of({("near", "a"): runs(1, 2, 4, 50), ("far", "a"): runs(-900, -40, 0, 20)})
    (row,) = report.aggregate().itertuples()
    assert row.iqm == pytest.approx(np.mean([0.2, 0.3, 0.4, 0.5]))
    assert row.low < row.iqm < row.high
    assert report.aggregate(["near"])["iqm"].item() == pytest.approx(0.3)
    assert report.aggregate(["near"], worlds="x=1")["iqm"].item() == pytest.approx(0.4)
    assert report.aggregate().equals(report.aggregate())


def test_the_bootstrap_stays_within_each_task():
    report = report_of({("near", "a"): runs(0, 0), ("far", "a"): runs(100, 100)})
    assert report.aggregate().iloc[0].tolist() == ["a", 0.5, 0.5, 0.5]
    assert report_of({("near", "a"): runs(0)}).aggregate()["low"].isna().all()


def test_nothing_is_left_out_in_silence():
    returns = {("near", "a"): runs(1, 2), ("far", "a"): runs(1, 2), ("near", "b"): runs(1, 2)}
    with pytest.warns(UserWarning, match="'b'.* did not run on every task"):
        assert report_of(returns).aggregate()["policy"].tolist() == ["a"]
    short = report_of(returns, failed=["b on near, seed 2: broke"])
    with pytest.raises(ValueError, match="b on near, seed 2"):
        short.aggregate(["near"])
    with pytest.raises(ValueError, match="b on near, seed 2"):
        short.compare("a", "b")
    assert len(short.aggregate(["near"], skip_failed=True)) == 2
    with pytest.warns(UserWarning, match="diverged"):
        assert report_of({("far", "a"): runs(np.nan, 100)}).aggregate()["iqm"].item() == 0.5
    with pytest.raises(ValueError, match="score_range"):
        report_of(returns, ranges={"near": None, "far": [0, 1]}).aggregate()


def test_single_runs_are_compared_by_paired_episodes():
    first, second = [10, 20, 30, 45], [9, 18, 29, 41]
    table = report_of({("near", "a"): [[first]], ("near", "b"): [[second]]}).compare("a", "b")
    assert table.columns.tolist() == ["task", "parameter", "value", "difference", "low", "high"]
    expected = stats.ttest_rel(first, second).confidence_interval()
    assert table.iloc[0, 3:].tolist() == pytest.approx([2, *expected])


def test_runs_are_never_paired():
    first, second = [1, 5, 9], [0, 4, 8, 3]
    table = report_of({("near", "a"): runs(*first), ("near", "b"): runs(*second)}).compare("a", "b")
    expected = stats.ttest_ind(first, second, equal_var=False).confidence_interval()
    assert table.loc[0, ["low", "high"]].tolist() == pytest.approx(list(expected))


@pytest.mark.parametrize(
    ("count", "training", "by_start"), list(itertools.product([3, 5, 10], [0.1, 2], [0, 2]))
)
def test_the_intervals_cover_the_true_difference(count, training, by_start):
    """Episodes share a start, which may suit one method more than the other."""
    rng, covered = np.random.default_rng(0), []
    for _ in range(600):
        start = rng.normal(0, 3, 20)
        first, second = (
            start + rng.normal(0, by_start, 20) + rng.normal(0, training, (count, 1)) + noise
            for noise in rng.normal(size=(2, count, 20))
        )
        gap, half = difference(first + 1, second)
        covered.append(abs(gap - 1) <= half)
    assert 0.9 <= np.mean(covered) <= 0.98


def test_names_stay_text_in_latex():
    name = r"[a]_1 & 5% \input{x} #$^~"
    text = report_of({("near", name): runs(1, 2), ("far", name): runs(300, 320)}).to_latex()
    escaped = (
        r"{[}a{]}\_1 \& 5\% \textbackslash{}input\{x\} \#\$\textasciicircum{}\textasciitilde{}"
    )
    assert rf"{escaped} & $1.50 \pm 6.35$ & $310 \pm 127$ & $1.10\ [" in text
    assert " & near & far & IQM" in text


def test_learning_curves_need_snapshots():
    with pytest.raises(ValueError, match="every"):
        report_of({("near", "a"): runs(1)}).plot_learning()
