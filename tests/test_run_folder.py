"""The mechanism that every command writes through, on a toy command."""

import errno
import json
import shutil
from contextlib import suppress
from pathlib import Path

import pytest

from robust_gym.core.files import write_text
from robust_gym.core.run_folder import run_beside, run_folder, writing
from tests.accidents import contents, fill_the_disk, kill, suffer
from tests.helpers import FIXTURES

OLD, NEW = {"a": b"old a", "b": b"old b", "c": b"old c"}, {"a": b"new a", "b": b"new b"}


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def toy(word="new", names="ab", overwrite=False, kind="toy", stop=False, **claim):
    """It works out each result in turn, and returns those that it did not have."""
    made = []
    with run_folder("out", kind, overwrite) as folder:
        folder.claim(*names, **claim)
        folder.resume({"word": word})
        for name in names:
            if not (folder.work / name).exists():
                write_text(folder.work / name, f"{word} {name}")
                made.append(name)
            if stop:
                raise KeyboardInterrupt
            shutil.copy(folder.work / name, folder.drafts)
    return made


def names_in(folder):
    return sorted(path.name for path in Path(folder).iterdir())


def stopped(**arguments):
    with pytest.raises(KeyboardInterrupt):
        toy(stop=True, **arguments)


@pytest.mark.slow
@pytest.mark.parametrize("accident", [kill, fill_the_disk])
def test_an_accident_at_any_moment_loses_nothing(accident):
    def start():
        shutil.rmtree("out", ignore_errors=True)
        toy("old", "abc")

    start()
    moments, _ = suffer(lambda: toy(overwrite=True))
    assert moments > 20
    for moment in range(moments):
        start()
        suffer(lambda: toy(overwrite=True), accident, moment)
        found = {name: data for name, data in contents("out").items() if "/" not in name}
        assert all(found[name] in (OLD[name], NEW[name]) for name in NEW)
        assert "c" not in found or found == OLD
        assert accident is kill or found in (OLD, NEW)
        try:
            toy()
        except FileExistsError:
            assert found in (OLD, NEW)  # it had not begun, or it had ended
            toy(overwrite=True)
        assert names_in("out") == [".written.json", "a", "b"]
        assert contents("out") == NEW


@pytest.mark.parametrize("name", NEW)
@pytest.mark.parametrize("error", [OSError(errno.EACCES, "In use"), KeyboardInterrupt()])
def test_a_failed_move_leaves_every_earlier_result(name, error, monkeypatch):
    rename = Path.replace

    def replace(source, target):
        if target.name == name:
            raise error
        rename(source, target)

    toy("old", "abc")
    monkeypatch.setattr(Path, "replace", replace)
    with pytest.raises(type(error)):
        toy(overwrite=True)
    assert OLD.items() <= contents("out").items()


def test_it_resumes_only_its_own_settings_and_keeps_what_a_user_put_beside_its_work():
    stopped()
    Path("out/unfinished-toy/notes.json").write_text("mine")
    before = contents(hidden=True)
    with pytest.raises(FileExistsError, match="unfinished run with other word"):
        toy("other")
    assert contents(hidden=True) == before
    assert toy() == ["b"]
    assert contents("out") == NEW | {"unfinished-toy/notes.json": b"mine"}


def test_a_resumed_run_may_replace_only_what_it_was_told_to():
    toy("old")
    stopped(overwrite=True)
    Path("out/b").write_text("mine")
    with pytest.raises(FileExistsError, match="b exists"):
        toy()
    Path("out/b").write_bytes(OLD["b"])
    assert toy() == ["b"]


def test_a_file_that_comes_during_the_work_is_kept():
    with pytest.raises(FileExistsError), writing("a", overwrite=False) as draft:  # noqa: PT012
        draft.write_text("new")
        Path("a").write_text("mine")
    assert contents(hidden=True) == {"a": b"mine"}


def test_only_its_own_unedited_results_are_rebuilt_or_removed():
    toy("old", "abcd")
    toy("other", "e", kind="other")
    Path("out/d").write_text("mine")
    for refused in {}, {"names": "d", "rebuild": True}, {"names": "e", "rebuild": True}:
        with pytest.raises(FileExistsError):
            toy(**refused)
    toy("old", rebuild=True)  # the same results outdate nothing
    assert Path("out/c").exists()
    toy(rebuild=True)
    assert contents("out") == NEW | {"d": b"mine", "e": b"other e"}


def test_kept_work_lets_a_later_run_go_on_and_replace_the_result():
    def run(cap):
        with run_beside("page") as folder:
            folder.resume({"seed": 0})
            done = len(list(folder.work.glob("*")))
            for step in range(done, cap):
                write_text(folder.work / str(step), "rows")
            (folder.drafts / "page").write_text(f"after {cap}")
            folder.keeps_work = cap < 5
        return cap - done

    assert [run(2), run(3), run(5)] == [2, 1, 2]
    assert (names_in("."), Path("page").read_text()) == (["page"], "after 5")


def test_an_input_is_never_replaced_under_any_name():
    Path("model").write_text("mine")
    Path("link").symlink_to("model")
    with pytest.raises(ValueError, match="is an input"), writing("model", True, ["link"]):
        pass
    stopped()
    work = "out/unfinished-toy/work/a"
    with pytest.raises(ValueError, match="among the work"), run_folder("out", "toy", True, [work]):
        pass
    assert Path(work).exists()


def test_a_second_writer_is_refused_and_a_refusal_leaves_nothing():
    with suppress(KeyboardInterrupt), run_folder("out", "other"), writing("a", False):
        with pytest.raises(BlockingIOError, match="Another run is writing out"):
            toy()
        with pytest.raises(BlockingIOError, match="writing a"), writing("a", True):
            pass
        raise KeyboardInterrupt
    Path("folder").mkdir()
    with pytest.raises(ValueError, match="is a folder"), writing("folder", True):
        pass
    assert names_in(".") == ["folder"]


def test_a_format_2_manifest_opens_and_a_later_or_damaged_one_is_refused():
    shutil.copytree(FIXTURES / "manifest-2", "out")
    assert (toy(), contents("out")) == (["b"], NEW)
    for manifest, message in (
        ({"format_version": 3}, "Upgrade"),
        ({"format_version": 2, "runs": {"toy": {"file": 1}}}, "damaged"),
    ):
        Path("out/.written.json").write_text(json.dumps(manifest))
        with pytest.raises(ValueError, match=message):
            toy()
