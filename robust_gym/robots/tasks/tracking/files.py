"""A clip's file: a CSV, the `.npz` of mjlab and BeyondMimic, or the policy that they export."""

import bisect
import zipfile
import zlib
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from robust_gym.core.checks import MissingArgumentError
from robust_gym.core.tables import SizeLimits, Table, plain, read_table
from robust_gym.policies.network import CLIP_INPUT
from robust_gym.policies.onnx_file import open_session, read_onnx
from robust_gym.robots.io.trainers.source import plain_name

MOST_FRAMES = 200_000
LIMITS = SizeLimits(rows=MOST_FRAMES, bytes=200_000_000)
_ARRAYS = "joint_pos", "joint_vel", "body_pos_w", "body_quat_w"
_PICKLES = ".pkl", ".pickle", ".pt", ".pth", ".joblib", ".npy"
_TIMES, _COUNTERS = ("time", "time_s", "t", "seconds"), ("frame", "index", "")
_ROOT_COLUMNS = 7


class Frames(NamedTuple):
    """What a file holds, with a row for each frame. It leaves the last five out at will.

    Attributes:
        positions: The root's, m.
        quats: Its orientation, in the order that `quaternion` gives.
        angles: The joints', rad.
        rates: The joints', rad/s.
        joints: Their names.
        root: The name of the body that it takes for the root.
    """

    positions: np.ndarray
    quats: np.ndarray
    angles: np.ndarray
    rates: np.ndarray | None = None
    fps: float | None = None
    quaternion: str | None = None
    joints: tuple[str, ...] | None = None
    root: str | None = None


def is_a_table(path: Path) -> bool:
    return path.suffix.lower() not in (".npz", ".onnx")


def read_frames(path: Path, joints: Sequence[str]) -> Frames:
    """`joints` are the model's, by which a header's names are known."""
    if path.suffix.lower() in _PICKLES:
        raise ValueError("It may hold a pickle, which is never loaded. Save it as CSV or .npz.")
    if not path.is_file():
        advice = "Give the clip {motion}, and a CSV file's frame rate {fps}."
        raise MissingArgumentError("There is no such clip.", advice)
    return _read(path, tuple(joints), path.stat().st_mtime_ns, path.stat().st_size)


@lru_cache(maxsize=2)  # a check builds the same task a hundred times
def _read(path: Path, joints: tuple[str, ...], *version: int) -> Frames:
    if is_a_table(path):
        LIMITS.check([path], "It")
        return _from_table(read_table(path, "the clip", (*joints, *_TIMES[:2], "qw")), joints)
    return _from_npz(path) if path.suffix.lower() == ".npz" else _from_policy(path)


def _from_table(table: Table, joints: Sequence[str]) -> Frames:
    """A position, a quaternion and the joints. A header may add a time or a frame's number."""
    cells = table.cells.dropna(how="all")
    headers = [plain(header) for header in cells]
    places = [f"column {place + 1}" for place in range(len(headers))]
    table = Table(table.name, cells.set_axis(places, axis=1))
    columns = list(zip(headers, map(table.numbers, places), strict=True))
    columns = [(header, values) for header, values in columns if not np.isnan(values).all()]
    for _, values in columns:
        table.refuse(np.isnan(values), "has an empty cell")
    times = [values for header, values in columns if header in _TIMES]
    columns = [column for column in columns if column[0] not in (*_TIMES, *_COUNTERS)]
    if len(columns) <= _ROOT_COLUMNS:
        raise ValueError(
            f"It has {len(columns)} columns, and needs a position, a quaternion and then the joints"
        )
    headers, numbers = [header for header, _ in columns], np.column_stack([c[1] for c in columns])
    letters = "".join(header[-1] for header in headers[3:_ROOT_COLUMNS])
    by_header = {plain(plain_name(name)): name for name in joints}
    named = [by_header.get(header.removesuffix("_joint")) for header in headers[_ROOT_COLUMNS:]]
    if any(named) and not all(named):
        unknown = headers[_ROOT_COLUMNS + named.index(None)]
        raise ValueError(f"Its header names joints, and the model has no {unknown!r}")
    return Frames(
        positions=numbers[:, :3],
        quats=numbers[:, 3:_ROOT_COLUMNS],
        angles=numbers[:, _ROOT_COLUMNS:],
        fps=_rate(times[0]) if times and len(numbers) > 1 else None,
        quaternion=letters if sorted(letters) == list("wxyz") else None,
        joints=tuple(filter(None, named)) or None,
    )


def _rate(times: np.ndarray) -> float:
    """Frames in a second. The times may have been rounded."""
    period = (times[-1] - times[0]) / (len(times) - 1)
    if not (abs(np.diff(times) - period) < period / 2).all():
        raise ValueError("Its times must rise in even steps")
    return float(1 / period)


def _from_npz(path: Path) -> Frames:
    try:
        found = _stored_arrays(path)
    except (zipfile.BadZipFile, zlib.error) as error:
        raise ValueError(f"It is no .npz file, or a damaged one: {error}") from error
    if lacking := [key for key in _ARRAYS if key not in found]:
        raise ValueError(f"It has no {lacking[0]}. mjlab's clips have {', '.join(_ARRAYS)}.")
    return _from_arrays(*(found[key] for key in _ARRAYS))._replace(
        fps=float(found["fps"].item()) if "fps" in found else None,
        joints=tuple(map(str, np.ravel(found.get("joint_names", ())))) or None,
    )


def _stored_arrays(path: Path) -> dict[str, np.ndarray]:
    with zipfile.ZipFile(path) as packed:
        if sum(entry.file_size for entry in packed.infolist()) > LIMITS.bytes:
            raise ValueError(f"It is past the limit of {LIMITS.bytes:,} bytes")
    with np.load(path, allow_pickle=False) as stored:
        try:
            return {key: stored[key] for key in (*_ARRAYS, "fps", "joint_names") if key in stored}
        except ValueError as error:
            raise ValueError(f"It holds a pickle, which is never loaded: {error}") from error


def _from_arrays(*arrays: np.ndarray) -> Frames:
    """Those of `_ARRAYS`. The root is the first body."""
    angles, rates, positions, quats = (np.asarray(array, float) for array in arrays)
    per_body = (*angles.shape[:1], *positions.shape[1:2])  # frames and bodies
    shapes = angles.shape, rates.shape, positions.shape, quats.shape
    wanted = angles.shape, angles.shape, (*per_body, 3), (*per_body, 4)
    if shapes != wanted or angles.ndim != 2 or not positions.size:
        raise ValueError(f"Its {', '.join(_ARRAYS)} have shapes that do not fit: {shapes}")
    return Frames(positions[:, 0], quats[:, 0], angles, rates, quaternion="wxyz")


def _from_policy(path: Path) -> Frames:
    """It gives a frame for each `time_step`, and the last for any beyond."""
    network = read_onnx(path)
    session = open_session(str(path), network.onnx_bytes or b"")
    shapes = {port.name: port.shape for port in session.get_inputs()}
    if CLIP_INPUT not in shapes or set(_ARRAYS) - {port.name for port in session.get_outputs()}:
        raise ValueError(f"It holds no clip, which would be the outputs {', '.join(_ARRAYS)}")
    feed = {
        name: np.zeros([size if isinstance(size, int) else 1 for size in shape], np.float32)
        for name, shape in shapes.items()
    }

    def frame(number: int) -> list[np.ndarray]:
        return session.run(_ARRAYS, feed | {CLIP_INPUT: feed[CLIP_INPUT] + number})

    def is_last(number: int) -> bool:
        return all(map(np.array_equal, frame(number), frame(MOST_FRAMES)))

    count = 1 + bisect.bisect_left(range(MOST_FRAMES), True, key=is_last)
    frames = _from_arrays(*map(np.concatenate, zip(*map(frame, range(count)), strict=True)))
    return frames._replace(root=network.metadata.get("body_names", "").split(",")[0] or None)
