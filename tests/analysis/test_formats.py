import json
import shutil

import pytest

from robust_gym import Report, audit, compare, read_audit
from tests.analysis.wagers import CORNERED, Gambler, Wagers
from tests.helpers import FIXTURES

FIRST, SECOND, THIRD = (FIXTURES / f"audit-{version}" / "audit.json" for version in (1, 2, 3))
COMPARISONS = [FIXTURES / f"comparison-{version}" / "compare.json" for version in (1, 2)]


def stored(path):
    return json.loads(path.read_text())


def holds(found, old):
    """Is all of `old` in it?"""
    if isinstance(old, dict):
        return all(holds(found[key], old[key]) for key in old)
    if isinstance(old, list):
        return all(holds(*pair) for pair in zip(found, old, strict=True))
    return found == old


def test_version_1_opens_whole_with_todays_keys():
    old, found, newer = stored(FIRST), read_audit(FIRST), stored(THIRD)
    before, after = old.pop("policies")["pd"], found["policies"]["pd"]
    assert old.pop("format_version") == 1
    assert old.items() <= found.items()
    assert after["text"] == before.pop("verdict")
    assert holds(after, before)
    assert (found["verdict"], found["failure_rate"]) == ("undecided", 0.2)
    assert set(newer) <= set(found)
    assert set(newer["policies"]["pd"]) <= set(after)


@pytest.mark.parametrize(("failures", "verdict"), [(0, "pass"), (3, "undecided"), (12, "fail")])
def test_version_1_gets_its_verdict_from_the_whole_ranges(failures, verdict, tmp_path):
    old = stored(FIRST)
    old["policies"]["pd"]["certificate"]["table"][-1] |= {"share": 1.0, "failures": failures}
    (tmp_path / "audit.json").write_text(json.dumps(old))
    assert read_audit(tmp_path / "audit.json")["verdict"] == verdict


def test_version_2_opens_whole_with_todays_keys():
    old, found, newer = stored(SECOND), read_audit(SECOND), stored(THIRD)
    assert holds(found, old | {"format_version": 3})
    before, after = found["policies"]["pd"], newer["policies"]["pd"]
    assert set(after) <= set(before)
    assert set(after["limits"][0]) == set(before["limits"][0])


def test_version_3_opens_whole_and_is_what_an_audit_writes(tmp_path):
    assert (found := read_audit(THIRD)) == stored(THIRD)
    result = audit({"pd": Gambler(0.5)}, Wagers(), episodes=100, output=tmp_path / "audit.html")
    assert (written := read_audit(tmp_path / "audit.json")) == result.to_dict()
    assert set(found) <= set(written)
    assert set(found["policies"]["pd"]) <= set(written["policies"]["pd"])


@pytest.mark.parametrize("path", COMPARISONS)
def test_a_comparison_writes_the_keys_of_each_version(path):
    old, written = stored(path), compare(Gambler(0.12), CORNERED, Wagers(2)).to_dict()
    assert written["format_version"] == len(COMPARISONS)
    assert set(old) <= set(written)
    assert set(old["regressions"][0]) <= set(written["regressions"][0])


def test_other_files_are_refused(tmp_path):
    with pytest.raises(ValueError, match="not the JSON file of an audit"):
        read_audit(COMPARISONS[0])
    (tmp_path / "audit.json").write_text(json.dumps(stored(THIRD) | {"format_version": 4}))
    with pytest.raises(ValueError, match="Upgrade"):
        read_audit(tmp_path / "audit.json")


def test_a_stored_unfinished_audit_opens_and_resumes(tmp_path):
    shutil.copytree(FIXTURES / "unfinished-audit-4", tmp_path, dirs_exist_ok=True)
    stored = Report.load(tmp_path / "audit.html.unfinished").episodes
    found = audit({"pd": Gambler(0.5)}, Wagers(), episodes=100, output=tmp_path / "audit.html")
    played = found.certificate.report.episodes[: len(stored)]
    assert played[["seed", "x0", "terminated"]].equals(stored[["seed", "x0", "terminated"]])
