"""Knowing which of a folder's files we wrote, so that a rerun replaces no other."""

import hashlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from robust_gym.core.files import read_versioned, replacing, write_json

LEDGER, LEDGER_FORMAT = ".written.json", 1


def not_ours(path: Path) -> FileExistsError:
    return FileExistsError(
        f"{path} exists, and this command did not write it as it is. Move it, choose another "
        "folder, or pass --overwrite (in Python, overwrite=True)."
    )


class Ledger:
    """A checksum of each file that we wrote in a folder. One that was edited is the user's."""

    def __init__(self, folder: Path, overwrite: bool = False) -> None:
        self._folder, self._overwrite = folder, overwrite

    def check(self, names: Iterable[str]) -> None:
        """Refuse if writing these files would replace one of the user's."""
        for name in names:
            path = self._folder / name
            if path.is_dir():
                raise FileExistsError(f"{path} is a folder, where a file must go. Move it.")
            is_at_risk = path.exists() and not self._overwrite
            if is_at_risk and _checksum(path) not in self._read().get(name, []):
                raise not_ours(path)

    def adopt(self, name: str) -> None:
        """Enter a file that a release wrote before there were ledgers."""
        if name not in self._read():
            self._enter(name, [_checksum(self._folder / name)])

    @contextmanager
    def writing(self, name: str) -> Iterator[Path]:
        """Yield a scratch path, which becomes the file if the block succeeds."""
        self.check([name])
        path = self._folder / name
        with replacing(path) as scratch:
            yield scratch
            # Both versions, since an interruption may leave either.
            self._enter(name, [_checksum(each) for each in (path, scratch) if each.exists()])
        self._enter(name, [_checksum(path)])

    def _read(self) -> dict[str, list[str]]:
        path = self._folder / LEDGER
        return read_versioned(path, LEDGER_FORMAT)["files"] if path.exists() else {}

    def _enter(self, name: str, checksums: list[str]) -> None:
        files = self._read() | {name: checksums}
        write_json(self._folder / LEDGER, {"format_version": LEDGER_FORMAT, "files": files})


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
