"""Telling an experiment's own files, at the top of its folder, from any others there.

Its header and report say what they are, even when cut short. The files that the commands add are
in a ledger, but those from before format 3 are known by their contents.
"""

import io
import struct
import zipfile
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

import torch as th

from robust_agents._written import Ledger, not_ours
from robust_agents.experiments.folder import HEADER, MODEL, Folder, stated_format
from robust_agents.experiments.spec import Experiment
from robust_gym.core.files import read_json
from robust_gym.evaluation.report import storage

PLOT, LEARNING, TABLE, POLICY = "robustness.png", "learning.png", "table.tex", "policy.zip"
CHOOSING_SEED, SCORING_SEED = 800_000_000, 900_000_000  # harden's, far from a sweep's or an audit's
FIRST_FORMAT_WITH_A_LEDGER = 3
OUR_RESOLUTION = b"pHYs" + struct.pack(">II", 4724, 4724)  # a PNG's 120 dpi, in dots per metre


def refuse_to_replace(folder: Folder, experiment: Experiment) -> None:
    """Refuse if the experiment would replace a header or a report that is not its own."""
    tests: dict[str, Callable[[Path], bool]] = {
        HEADER: _is_our_header,
        storage.HEADER: _is_our_report,
        storage.TABLE: _is_our_table,
    }
    is_begun = (folder.path / HEADER).exists() or folder.has_runs()
    if not is_begun:
        storage.refuse_to_overwrite(folder.path)
    for name, is_ours in tests.items():
        path = folder.path / name
        if path.exists() and not (path.is_file() and is_ours(path)):
            raise not_ours(path)
    last = folder.last_experiment()
    if last is None and (folder.path / HEADER).exists() and not folder.has_runs():
        raise not_ours(folder.path / HEADER)
    if last and _is_hardens(last) != _is_hardens(experiment):
        raise not_ours(folder.path / HEADER)


def claim_extras(path: Path, names: Iterable[str], overwrite: bool) -> Ledger:
    """Refuse now if a command could not write these files once its experiment has run."""
    adopt_released_extras(path)
    ledger = Ledger(path, overwrite)
    ledger.check(names)
    return ledger


def adopt_released_extras(path: Path) -> None:
    """This must come before the header is written in a later format."""
    if stated_format(path / HEADER) not in range(1, FIRST_FORMAT_WITH_A_LEDGER):
        return
    tests = {PLOT: _is_our_plot, LEARNING: _is_our_plot, TABLE: _is_our_latex, POLICY: _is_a_runs}
    for name, is_ours in tests.items():
        if (path / name).is_file() and is_ours(path / name):
            Ledger(path).adopt(name)


def _is_hardens(experiment: Experiment) -> bool:
    return experiment.sweep.stagger and experiment.sweep.seed in (CHOOSING_SEED, SCORING_SEED)


def _is_our_header(path: Path) -> bool:
    return _is_our_json(path, lambda data: "agents" in data)


def _is_our_report(path: Path) -> bool:
    return _is_our_json(path, lambda data: "experiment" in data.get("settings", ()))


def _is_our_json(path: Path, fits: Callable[[dict], bool]) -> bool:
    try:
        data = read_json(path)
    except ValueError:
        start = b"".join(path.read_bytes()[:40].split())
        return not start or start.startswith(b'{"format_version"')
    return isinstance(data, dict) and "format_version" in data and fits(data)


def _is_our_table(path: Path) -> bool:
    with path.open("rb") as file:
        header = file.readline()
    return not header or (b"episode_return" in header and b"train_seed" in header)


def _is_our_plot(path: Path) -> bool:
    content = path.read_bytes()
    return b"Software\0Matplotlib" in content and OUR_RESOLUTION in content


def _is_our_latex(path: Path) -> bool:
    content = path.read_bytes().strip()
    is_bare = content.startswith(rb"\begin{tabular}") and content.endswith(rb"\end{tabular}")
    return is_bare and b"Mean return over the worlds" in content


def _is_a_runs(path: Path) -> bool:
    """Does the zip hold the weights of one of the folder's runs?"""
    weights = _weights(path)
    models = path.parent.glob(f"runs/*/{MODEL}")
    return weights is not None and any(_weights(model) == weights for model in models)


def _weights(path: Path) -> list[list[float]] | None:
    with suppress(zipfile.BadZipFile, KeyError), zipfile.ZipFile(path) as archive:
        state = th.load(io.BytesIO(archive.read("policy.pth")), "cpu", weights_only=True)
        return [tensor.flatten().tolist() for tensor in state.values()]
    return None
