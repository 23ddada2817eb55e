"""Where a command keeps its work, and how its results replace the earlier ones.

    with run_folder(output, "sweep", overwrite) as folder:
        folder.claim("report.json")  # refuses now, and not after the work
        is_resumed = folder.resume(settings)
        ...  # keep whatever is finished in `folder.work`
        write_json(folder.drafts / "report.json", report)

When the block ends without an error, the drafts become the results, all together, and the earlier
results that they outdate are removed.
"""

import json
import os
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from robust_gym.core import migration
from robust_gym.core.files import PathLike, checksum, locked
from robust_gym.core.manifest import MANIFEST, Record, read_manifest, write_manifest


class RunFolder:
    """One command's place on disk. It can be the `output` of a function that the command calls.

    Attributes:
        path: The folder of the results.
        drafts: Where the results are written, each under its own name.
        keeps_work: Set it, and a later run can go on from this one's work and replace its results.
        keeps_earlier: Set it if the drafts outdate no earlier result of another name.
    """

    def __init__(
        self, path: Path, home: Path, kind: str, overwrite: bool, inputs: Iterable[PathLike]
    ) -> None:
        self.path, self._overwrite, self._inputs = path, overwrite, list(inputs)
        self._manifest = home / MANIFEST
        self._unfinished = home / f"unfinished-{kind}" if home == path else home
        self.drafts = self._unfinished / "drafts"
        self.keeps_work = self.keeps_earlier = self._is_resumable = False
        self._claims: dict[str, Path] = {}
        self._own: dict[str, str | None] = {}  # checksums of claimed files that need no overwrite
        self._dropped: set[str] = set()
        self._records = read_manifest(self._manifest) or migration.records_in(home)
        self._record = self._records.setdefault(kind, Record())
        check_is_no_input(self._unfinished, self._inputs)

    def __fspath__(self) -> str:
        return str(self.path)

    def earlier(self) -> dict[str, str | None]:
        """The checksums of the earlier results that are still as they were written, by name."""
        files = self._record.files
        return {name: files[name] for name in files if checksum(self.path / name) == files[name]}

    def claim(self, *names: PathLike, rebuild: bool = False, drop: bool = False) -> None:
        """Refuse unless these results may be written. An empty file holds nothing to lose.

        Args:
            names: Of files in `path`, or absolute paths.
            rebuild: An earlier result of this kind of command needs no `overwrite`.
            drop: Remove the earlier file at the end, even if nothing takes its place.
        """
        for name in names:
            path = self._claims.setdefault(Path(name).name, self.path / name)
            if rebuild:
                self._own[path.name] = self._record.files.get(path.name)
            if drop:
                self._dropped.add(path.name)
            if path.exists():
                self._check_may_replace(path)

    def _check_may_replace(self, path: Path) -> None:
        if not path.is_file():
            raise ValueError(f"{path} is a folder or a device, where a file must go")
        check_is_no_input(path, self._inputs)
        if self._overwrite or not path.stat().st_size:
            return
        if checksum(path) not in (self._own.get(path.name), *self._record.replaces):
            state = "has been edited" if self._own.get(path.name) else "exists"
            raise FileExistsError(f"{path} {state}. Move it, write elsewhere, or overwrite it.")

    @property
    def home(self) -> Path:
        """The folder that holds its work and its drafts."""
        return self._unfinished

    @property
    def work(self) -> Path:
        """The folder for what an interrupted run must not lose. It goes when the run ends."""
        return self._unfinished / self._record.work

    def resume(self, settings: Mapping[str, Any]) -> bool:
        """Is there work to go on from? That of other settings is refused. Claim results first."""
        self._is_resumable = True
        if self._has_work() and not self._overwrite:
            self.check_settings(self._record.settings or {}, settings)
            return True
        self._discard_work()
        self._record.settings = dict(settings)
        self._record.replaces = [checksum(path) for path in self._claims.values() if path.exists()]
        self._save_manifest()
        return False

    def check_settings(self, before: Mapping[str, Any], now: Mapping[str, Any]) -> None:
        """They are compared as text, because the order of a grid counts."""
        shared = [key for key in now if key in before]  # an earlier release recorded fewer
        changed = [key for key in shared if json.dumps(before[key]) != json.dumps(now[key])]
        if changed:
            raise self.refusal(f"other {', '.join(changed)}")

    def refusal(self, difference: str) -> FileExistsError:
        """The error for work that is another run's."""
        cause = f"{self._unfinished} holds an unfinished run with {difference}."
        if self._record.is_old:
            cause += f" {migration.ON_OLD_RUNS}"
        return FileExistsError(f"{cause} Write elsewhere, or overwrite it.")

    def _discard_work(self) -> None:
        """Whatever a user has put beside it stays."""
        if self._record.is_old:
            migration.remove_old_work(self._unfinished)
        self._record.settings, self._record.work = None, Record.work
        if self.work.exists():  # it goes in one step, since a part of it might not resume
            shutil.rmtree(self.work.rename(self.drafts / ".discarded"))

    def _has_work(self) -> bool:
        return self._record.settings is not None and any(self.work.glob("[!.]*"))

    def _publish(self) -> None:
        record, earlier = self._record, self.earlier()
        new = {draft.name: checksum(draft) for draft in sorted(self.drafts.glob("[!.]*"))}
        self.claim(*new, *self._dropped)  # a file may have come during the work
        places = {name: self.path / name for name in earlier} | self._claims
        stale = self._dropped - new.keys()
        is_changed = any(checksum(places[name]) != new.get(name) for name in {*new, *stale})
        if is_changed and not self.keeps_earlier:
            stale |= earlier.keys() - new.keys()

        # The manifest goes first, so that a run which is killed among these moves can finish later.
        record.replaces += new.values()
        moves: dict[Path, Path | None] = {self._manifest: self._draft_manifest()}
        moves |= {places[name]: None for name in sorted(stale)}
        moves |= {places[name]: self.drafts / name for name in new}
        _move_all(moves, backups=self.drafts / ".earlier")

        if self._manifest.parent == self.path:
            record.files = {name: earlier[name] for name in earlier if name not in stale} | new
        if self._is_resumable and not self.keeps_work:
            self._discard_work()
        if record.settings is None:
            record.replaces = []
        self._save_manifest()

    def _draft_manifest(self) -> Path | None:
        return write_manifest(self.drafts / MANIFEST, self._records)

    def _save_manifest(self) -> None:
        _move(self._draft_manifest(), self._manifest)

    def _tidy(self) -> None:
        """A run that has finished no work leaves nothing behind."""
        if self._is_resumable and self._record.settings is not None and not self._has_work():
            self._discard_work()
            self._record.replaces = []
            with suppress(OSError):  # the error that stopped the run matters more
                self._save_manifest()
        shutil.rmtree(self.drafts, ignore_errors=True)
        with suppress(OSError):  # it holds more
            self._unfinished.rmdir()

    @contextmanager
    def _running(self) -> Iterator["RunFolder"]:
        try:
            shutil.rmtree(self.drafts, ignore_errors=True)  # those of a run that was killed
            self.drafts.mkdir(parents=True)
            yield self
            self._publish()
        finally:
            self._tidy()


@contextmanager
def run_folder(
    output: PathLike, kind: str, overwrite: bool = False, inputs: Iterable[PathLike] = ()
) -> Iterator[RunFolder]:
    """For a command that writes a folder, of which it is then the only writer.

    Args:
        output: The folder. If it is an open `RunFolder`, the block that opened it has the last say.
        kind: Commands of one kind outdate each other's results.
        overwrite: Replace the files that it claims, and start afresh.
        inputs: Files that it must not replace even then.
    """
    if isinstance(output, RunFolder):
        yield output
        return
    path = Path(output)
    if path.is_file():
        raise ValueError(f"output must be a folder, and {path} is a file")
    with locked(path, path), RunFolder(path, path, kind, overwrite, inputs)._running() as folder:
        yield folder


@contextmanager
def run_beside(
    *files: PathLike, overwrite: bool = False, inputs: Iterable[PathLike] = ()
) -> Iterator[RunFolder]:
    """For a command that writes some files, which it claims. It works in `FIRST.unfinished/`."""
    first, *others = paths = [Path(file) for file in files]
    if len({path.name for path in paths}) < len(paths):
        raise ValueError(f"Each must be a file of its own name: {', '.join(map(str, paths))}")
    home = first.parent / f"{first.name}.unfinished"
    with (
        locked(home, first),
        RunFolder(first.parent, home, "file", overwrite, inputs)._running() as folder,
    ):
        folder.claim(first.name, *map(Path.absolute, others))
        yield folder


@contextmanager
def writing(file: PathLike, overwrite: bool, inputs: Iterable[PathLike] = ()) -> Iterator[Path]:
    """Claim one file, and yield the path of its draft."""
    with run_beside(file, overwrite=overwrite, inputs=inputs) as folder:
        yield folder.drafts / Path(file).name


def check_is_no_input(output: Path, inputs: Iterable[PathLike]) -> None:
    """Refuse if `output` is one of these files, or is a folder of work that holds one."""
    if not output.exists():
        return
    for given in filter(os.path.isfile, inputs):  # which, unlike Path's, takes any text
        if output.samefile(given):
            raise ValueError(f"{output} is an input, and is never replaced. Write elsewhere.")
        if Path(given).resolve().is_relative_to(output.resolve()):
            raise ValueError(f"{given} is an input, and lies among the work of a run. Move it.")


def _move_all(moves: Mapping[Path, Path | None], backups: Path) -> None:
    """Give each target its source. After an error, all are as they were."""
    backups.mkdir()
    earlier = {path: Path(shutil.copy2(path, backups)) for path in moves if path.exists()}
    with ExitStack() as undo:
        for target, source in moves.items():
            _move(source, target)
            undo.callback(_move, earlier.get(target), target)
        undo.pop_all()


def _move(source: Path | None, target: Path) -> None:
    """In one step, even from another disk. With no source, the target is removed."""
    if source is None:
        target.unlink(missing_ok=True)
        return
    target.parent.mkdir(parents=True, exist_ok=True)
    arrived = target.with_name(f".{target.name}.new")
    try:
        shutil.move(source, arrived)
        arrived.replace(target)
    finally:
        arrived.unlink(missing_ok=True)
