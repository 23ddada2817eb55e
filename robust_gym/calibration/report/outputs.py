"""The files of a calibration: a page, the fitted model and the ranges."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from robust_gym.calibration.result import Fit
from robust_gym.core.files import PathLike, claimed, replacing_together, write_text
from robust_gym.parameters.ranges_file import as_toml

PAGE, MODEL, RANGES = "calibration.html", "fitted.xml", "ranges.toml"
UNTRUSTED = "untrusted.html"  # its own name, so that a bad log leaves an earlier fit whole
_HEADING = f"# Use these with your own model. With {MODEL}, each scale would count twice.\n"


class Outputs:
    """They are replaced together or not at all."""

    def __init__(self, folder: PathLike, overwrite: bool) -> None:
        self._folder, self._overwrite = Path(folder).expanduser(), overwrite
        if self._folder.is_file() or self._folder.suffix.lower() in (".html", ".xml", ".toml"):
            raise ValueError(f"output must be a folder, got {str(folder)!r}")

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Find out before the fit whether its files can be written."""
        with ExitStack() as stack:
            for name in PAGE, MODEL, RANGES:
                stack.enter_context(claimed(self._folder / name, self._overwrite))
            yield

    def write(self, fit: Fit) -> list[Path]:
        """Call it within `claimed`. A fit that cannot be trusted gets only a page."""
        from robust_gym.calibration.report import page  # slow to import, and a refusal needs none

        html = page.render(fit)
        if fit.problem:
            with claimed(path := self._folder / UNTRUSTED, self._overwrite):
                write_text(path, html)
            return [path]
        unknown = {one.parameter: "not determined" for one in fit.estimates if not one.determined}
        texts = {
            self._folder / PAGE: html,
            self._folder / MODEL: fit.to_xml(self._folder),
            self._folder / RANGES: _HEADING + as_toml(fit.ranges, unknown),
        }
        with replacing_together(*texts) as scratches:
            for scratch, text in zip(scratches, texts.values(), strict=True):
                write_text(scratch, text)
        return list(texts)
