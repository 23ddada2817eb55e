import errno
import shutil
from pathlib import Path

import pytest

from robust_gym.core.files import replacing_together

NAMES = ["page.html", "page.json", "page.md"]
FULL = OSError(errno.ENOSPC, "No space left on device")


def contents(folder):
    return {path.name: path.read_text() for path in folder.iterdir()}


def write_all(folder):
    with replacing_together(*(folder / name for name in NAMES)) as scratches:
        for scratch in scratches:
            scratch.write_text("new")


@pytest.fixture(params=[NAMES, NAMES[1:], []], ids=["all", "some", "none"])
def old(request, tmp_path):
    for name in request.param:
        (tmp_path / name).write_text(f"old {name}")
    return contents(tmp_path)


def test_files_are_replaced_together(tmp_path, old):
    write_all(tmp_path)
    assert contents(tmp_path) == dict.fromkeys(NAMES, "new")


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("error", [FULL, KeyboardInterrupt()])
def test_a_failed_rename_leaves_all_old(tmp_path, old, monkeypatch, name, error):
    rename = Path.replace

    def replace(source, target):
        if Path(target).name == name:
            raise error
        rename(source, target)

    monkeypatch.setattr(Path, "replace", replace)
    with pytest.raises(type(error)):
        write_all(tmp_path)
    assert contents(tmp_path) == old


@pytest.mark.parametrize("writer", [(Path, "write_text"), (shutil, "copy2")])
def test_a_full_disk_leaves_all_old(tmp_path, monkeypatch, writer):
    def fail(*_):
        raise FULL

    write_all(tmp_path)
    (tmp_path / NAMES[0]).write_text("old")
    before = contents(tmp_path)
    monkeypatch.setattr(*writer, fail)
    with pytest.raises(OSError, match="No space"):
        write_all(tmp_path)
    assert contents(tmp_path) == before
