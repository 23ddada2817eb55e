"""Reading what earlier releases wrote. No other module knows their folders or their JSON.

The names and numbers here describe files that exist, so they must never change.
"""

import hashlib
import json
import zipfile
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from robust_gym.core.files import checksum, read_json, write_bytes
from robust_gym.core.manifest import MANIFEST, Record

ON_OLD_RUNS = (
    "An earlier release left it. If it is of a robot, that is the cause, because a robot's "
    "episodes have changed since: only that release can finish it."
)
_HEADER = "unfinished-sweep/settings.json"  # of an audit or a comparison too
_REPORT = "report.json", "episodes.csv"
_REPAIRED = "policy.onnx", "policy.zip", "compare.html", "compare.json"
_BEST = "best_model.zip", "best_vecnormalize.pkl"
_ADDED_TO_AN_EXPERIMENT = "robustness.png", "learning.png", "table.tex", "policy.zip"
_HARDENS_SEEDS = 800_000_000, 900_000_000


def records_in(home: Path) -> dict[str, Record]:
    """What the manifest would say of a folder from before it, by the kind of command."""
    records = defaultdict[str, Record](Record)
    for kind, names in _results_in(home).items():
        records[kind].files = {name: checksum(home / name) for name in names}
    if (home / _HEADER).exists():
        is_a_page = home.suffix == ".unfinished"
        records["file" if is_a_page else "sweep"] = _analysis(home) if is_a_page else _sweep(home)
    if (home / "unfinished-repair" / "state.pt").exists():
        records["repair"] = _repair(home)
    return dict(records)


def remove_old_work(unfinished: Path) -> None:
    parts = "[0-9]*.json", "settings.json", "state.pt", *_REPAIRED
    for pattern in *parts, "batches/*.json", "replaces.json", "unfinished-sweep/*.json":
        for path in unfinished.glob(pattern):
            path.unlink()
    for name in "batches", "unfinished-sweep":
        with suppress(OSError):
            (unfinished / name).rmdir()


def _read(path: Path) -> dict[str, Any]:
    """It is empty unless the file is whole, and has a format of ours."""
    with suppress(OSError, ValueError):
        data = read_json(path)
        if isinstance(data, dict) and isinstance(data.get("format_version"), int):
            return data
    return {}


def _results_in(home: Path) -> dict[str, list[str]]:
    """The manifest's format 1 listed some. The others say what they are."""
    ledger = _read(home / MANIFEST).get("files", {})
    listed = [name for name, checksums in ledger.items() if checksum(home / name) in checksums]
    results = {
        "callback": [name for name in listed if name in _BEST],
        "experiment": [name for name in listed if name not in _BEST],
    }
    if not ledger and _is_a_checkpoint(home / _BEST[0]):
        results["callback"] = [name for name in _BEST if (home / name).is_file()]
    if b"This fit cannot be trusted." in _bytes(home / "untrusted.html"):
        results["calibration"] = ["untrusted.html"]

    header = _read(home / "experiment.json")
    if {"agents", "sweep"} <= header.keys():
        names = ["experiment.json", *results.pop("experiment")]
        if "experiment" in _read(home / "report.json").get("settings", ()):
            names.append("report.json")
        if b"train_seed" in _bytes(home / "episodes.csv").partition(b"\n")[0]:
            names.append("episodes.csv")
        if header["format_version"] < 3:
            names += _copy_aside(home, _ADDED_TO_AN_EXPERIMENT)
        is_hardens = header["sweep"].get("stagger") and header["sweep"]["seed"] in _HARDENS_SEEDS
        results["harden" if is_hardens else "experiment"] = names
    return results


def _bytes(path: Path) -> bytes:
    return path.read_bytes() if path.is_file() else b""


def _copy_aside(home: Path, names: tuple[str, ...]) -> list[str]:
    """Nothing says whose these are. Once there is a copy, replacing them loses nothing."""
    present = [name for name in names if (home / name).is_file()]
    for name in present:
        write_bytes(home / "earlier-release" / name, (home / name).read_bytes())
    return present


def _is_a_checkpoint(path: Path) -> bool:
    """Did `Policy.save` write it in mid-training, as the callback does?"""
    with suppress(OSError, zipfile.BadZipFile, KeyError, ValueError):
        with zipfile.ZipFile(path) as archive:
            data = json.loads(archive.read("data"))
        in_training = data["num_timesteps"] > 0 and data["_current_progress_remaining"] > 0
        return in_training and "robust_gym_preprocessing" in data
    return False


def _settings(header: dict[str, Any]) -> dict[str, Any]:
    settings = header["settings"]
    if header["format_version"] < 3:  # each name stood beside a digest or a direction
        settings["policies"] = [name for name, _ in settings["policies"]]
        if "metric" in settings:
            settings["metric"] = settings["metric"][0]
    return settings


def _sweep(home: Path) -> Record:
    import joblib

    record, header = Record(work="."), _read(home / _HEADER)
    if header and any(home.glob("unfinished-sweep/[0-9]*.json")):
        record.settings = _settings(header)
        if "worlds" in header:
            record.settings["worlds"] = header["worlds"]
    report = joblib.hash(_bytes(home / "report.json"))
    if header and header.get("replaces", report) == report:
        record.replaces = [checksum(home / name) for name in _REPORT]
    return record


def _analysis(home: Path) -> Record:
    record, header = Record(work="batches"), _read(home / _HEADER)
    if header:
        record.settings = _settings(header)
        record.settings["policies"].sort()
    page = home.with_suffix("")
    files = [path for path in (page, page.with_suffix(".json")) if path.is_file()]
    digest = hashlib.sha256(_bytes(files[0]) if files else b"").hexdigest()[:24]
    if digest.encode() in _bytes(home / "replaces.json"):
        record.replaces = [checksum(path) for path in files]
    return record


def _repair(home: Path) -> Record:
    """Its settings are inside its state. It may have copied its drafts out."""
    drafts = [home / "unfinished-repair" / name for name in _REPAIRED]
    return Record(replaces=[checksum(draft) for draft in drafts], settings={}, work=".")


def training_record(record: dict[str, Any]) -> dict[str, Any]:
    """An experiment's `training.json`. Before format 3 it had no `trace`, and still has none."""
    return {"keep_best": False, "model_format": 3} | record


def audit_from_version_1(
    old: dict[str, Any], decide: Callable[[dict[str, Any], dict[str, Any]], tuple[str, object]]
) -> dict[str, Any]:
    """With the keys of version 2. `decide` judges a certificate by its row for the whole ranges."""
    unrecorded = "episodes_needed", "nominal", "limits", "levels", "diagnosis"
    policies = {}
    for name, found in old["policies"].items():
        certificate = found["certificate"]
        whole = [row for row in certificate["table"] if row["share"] == 1]
        verdict, decision = decide(certificate, whole[0]) if whole else ("undecided", None)
        policies[name] = found | dict.fromkeys(unrecorded)
        policies[name] |= {"text": found["verdict"], "verdict": verdict, "whole_ranges": decision}
    return old | {
        "format_version": 2,
        "verdict": verdict if len(policies) == 1 else None,
        "require": [],
        "failure_rate": certificate["failure_rate"],
        "confidence": certificate["confidence"],
        "policies": policies,
        "ranking": None,
        "text": " ".join(found["text"] for found in policies.values()),
    }


def audit_from_version_2(old: dict[str, Any]) -> dict[str, Any]:
    """With the keys of version 3. It keeps its `effects`."""
    added = "rate_at_the_limits", "retrain", "pool", "episode_seconds", "causes", "shown"
    policies = {}
    for name, found in old["policies"].items():
        policies[name] = dict.fromkeys(added) | found
        policies[name]["certificate"] = found["certificate"] | {"verdict": found["verdict"]}
        if found["limits"]:
            unrecorded = dict.fromkeys(["fails_low", "fails_high"])
            policies[name]["limits"] = [row | unrecorded for row in found["limits"]]
    return old | {"format_version": 3, "policies": policies}


def unlabelled_trials(home: Path) -> list[list[dict[str, Any]]]:
    """The rows of each trial that an audit or a comparison with a fixed budget left unfinished.

    Only a checksum told their policy, their world and their seed.
    """
    named = [path for work in ("batches", "work") for path in home.glob(f"{work}/[!.]*.json")]
    batches = [read_json(path) for path in sorted(named) if not path.name.startswith("batch-")]
    swept = map(read_json, sorted(home.glob("unfinished-sweep/[0-9]*.json")))
    return [*(rows for batch in batches for rows in batch), *swept]
