"""The files of an audit or a comparison: a page, its JSON, and perhaps a summary."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from robust_gym.analysis.journal import Journal
from robust_gym.analysis.study import Setup
from robust_gym.core.files import PathLike, claimed, replacing_together, write_json, write_text


class Outputs:
    """They are claimed before any episode, and replaced together or not at all."""

    def __init__(self, page: PathLike | None, summary: PathLike | None, overwrite: bool) -> None:
        self._page = None if page is None else Path(page)
        if self._page and self._page.suffix.lower() not in (".html", ".htm"):
            raise ValueError(f"output must name an .html file, got {str(page)!r}")
        self._paths = [self._page, self._page.with_suffix(".json")] if self._page else []
        self._summary = None if summary is None else Path(summary)
        if self._summary and self._summary.resolve() in [path.resolve() for path in self._paths]:
            raise ValueError(f"summary must be a file of its own, got {str(summary)!r}")
        self._overwrite = overwrite
        self._journal = Journal(self._page) if self._page else None

    @contextmanager
    def resuming(self, setup: Setup) -> Iterator[Setup]:
        """Yields a setup that keeps what it plays beside the page, until `write`."""
        journal = self._journal
        may_replace = self._overwrite or bool(journal and journal.may_replace_the_page())
        with ExitStack() as stack:
            for path in self._paths:
                stack.enter_context(claimed(path, may_replace))
            if summary := self._summary:  # a CI service hands over an empty file to fill
                is_empty = summary.is_file() and not summary.stat().st_size
                stack.enter_context(claimed(summary, may_replace or is_empty))
            if journal:
                journal.begin(setup.evaluator, setup.settings(), self._overwrite)
            yield setup._replace(play=journal.play) if journal else setup

    @contextmanager
    def unless_refused(self) -> Iterator[None]:
        """Leave nothing behind if the block refuses, since the same call would be refused again."""
        try:
            yield
        except ValueError:
            if self._journal and not self._journal.is_resumed:
                self._journal.discard()
            raise

    @property
    def has_page(self) -> bool:
        return self._page is not None

    def write(self, page: str, data: dict[str, Any], summary: str) -> None:
        with replacing_together(*self._paths, *filter(None, [self._summary])) as scratches:
            if self._page:
                write_text(scratches[0], page)
                write_json(scratches[1], data)
            if self._summary:
                write_text(scratches[-1], summary)
        if self._journal:
            self._journal.discard()
