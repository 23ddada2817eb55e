"""The files of a calibration: a page, the fitted model and the ranges."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from robust_gym.calibration.report.advice import Call
from robust_gym.calibration.result import Fit
from robust_gym.core.files import PathLike, write_text
from robust_gym.core.run_folder import RunFolder, run_folder
from robust_gym.parameters.ranges_file import as_toml
from robust_gym.robots.io.model_files import files_of
from robust_gym.robots.robot import Robot

PAGE, MODEL, RANGES = "calibration.html", "fitted.xml", "ranges.toml"
UNTRUSTED = "untrusted.html"  # its own name, so that a bad log leaves an earlier fit whole
_HEADING = f"# Use these with your own model. With {MODEL}, each scale would count twice.\n"


@contextmanager
def opened(
    output: Path, overwrite: bool, model: Path | Robot, inputs: Sequence[PathLike] = ()
) -> Iterator[RunFolder]:
    """Find out before the fit whether its files can be written."""
    if output.suffix.lower() in (".html", ".xml", ".toml"):
        raise ValueError(f"output must be a folder, got {str(output)!r}")
    inputs = [*inputs, *files_of(model.description.model if isinstance(model, Robot) else model)]
    with run_folder(output.expanduser(), "calibration", overwrite, inputs) as folder:
        folder.claim(PAGE, MODEL, RANGES)
        yield folder


def write(fit: Fit, call: Call, folder: RunFolder) -> list[Path]:
    """A fit that cannot be trusted gets only a page."""
    from robust_gym.calibration.report import page  # slow to import, and a refusal needs none

    drawn = page.render(fit, call, folder.path / RANGES)
    if fit.problem:
        texts, folder.keeps_earlier = {UNTRUSTED: drawn}, True
    else:
        unknown = {one.parameter: "not determined" for one in fit.estimates if not one.determined}
        ranges = _HEADING + as_toml(fit.ranges, unknown)
        texts = {PAGE: drawn, MODEL: fit.to_xml(folder.path), RANGES: ranges}
    for name, text in texts.items():
        write_text(folder.drafts / name, text)
    return [folder.path / name for name in texts]
