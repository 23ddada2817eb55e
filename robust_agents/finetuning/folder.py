"""A repair's output folder. Its results are drafted in a sub-folder, and copied out when whole."""

import filecmp
import shutil
from contextlib import suppress
from pathlib import Path

from robust_agents.finetuning.originals import Original
from robust_gym.core.files import replacing_together

UNFINISHED = "unfinished-repair"


class Folder:
    """A file here is ours only while it equals its draft, as it does if a repair was stopped.

    Attributes:
        policy, page, data: Where the results go. `data` is the page's JSON.
        state: The file from which training resumes.
    """

    def __init__(self, path: Path, original: Original) -> None:
        self.path, self._original = path, original
        self.policy = path / f"policy{original.suffix}"
        self.page, self.data = path / "compare.html", path / "compare.json"
        self.state = path / UNFINISHED / "state.pt"
        self._results = self.policy, self.page, self.data

    def draft(self, result: Path) -> Path:
        return self.path / UNFINISHED / result.name

    def _is_ours(self, result: Path) -> bool:
        draft = self.draft(result)
        return result.is_file() and draft.is_file() and filecmp.cmp(result, draft, shallow=False)

    def check(self, overwrite: bool) -> None:
        if self.path.is_file():
            raise ValueError(f"output must be a folder, and {self.path} is a file")
        for path, holds_it in (
            (self.policy, self._original.is_in),
            (self.draft(self.policy), self._original.is_at),  # an untrained draft is its equal
        ):
            if path.is_file() and holds_it(path):
                raise ValueError(
                    f"{path} is the policy to repair, and is never changed. Choose another output."
                )
        for path in self._results:
            if path.is_dir():
                raise FileExistsError(f"{path} is a folder, where a file must go. Move it.")
            if path.exists() and not overwrite and not self._is_ours(path):
                raise FileExistsError(f"{path} exists. Choose another folder, or overwrite it.")

    def clear(self) -> None:
        """So that no earlier policy is left beside a comparison that is not its own."""
        self.tidy()
        for path in self._results:
            path.unlink(missing_ok=True)

    def withdraw(self) -> None:
        """Take back what a stopped repair had copied out, before its drafts are written again."""
        for path in filter(self._is_ours, self._results):
            path.unlink()

    def publish(self, with_the_policy: bool) -> None:
        self.check(overwrite=False)  # a file may have come while it trained
        results = [self.policy] * with_the_policy + [self.page, self.data]
        with replacing_together(*results) as scratches:
            for result, scratch in zip(results, scratches, strict=True):
                shutil.copyfile(self.draft(result), scratch)

    def tidy(self) -> None:
        """Whatever else a user has put among the drafts stays."""
        for path in self.state, *map(self.draft, self._results):
            path.unlink(missing_ok=True)
        with suppress(OSError):
            self.state.parent.rmdir()
