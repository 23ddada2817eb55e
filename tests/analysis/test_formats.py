import json

import pytest

from robust_gym import audit, compare, read_audit
from tests.analysis.wagers import CORNERED, Gambler, Wagers
from tests.helpers import FIXTURES

FIRST, SECOND = (FIXTURES / f"audit-{version}" / "audit.json" for version in (1, 2))
COMPARISON = FIXTURES / "comparison-1" / "compare.json"


def stored(path):
    return json.loads(path.read_text())


def test_version_1_opens_whole_with_the_keys_of_version_2():
    old, found, newer = stored(FIRST), read_audit(FIRST), stored(SECOND)
    before, after = old.pop("policies")["pd"], found["policies"]["pd"]
    assert old.pop("format_version") == 1
    assert old.items() <= found.items()
    assert after["text"] == before.pop("verdict")
    assert before.items() <= after.items()
    assert (found["verdict"], found["failure_rate"]) == ("undecided", 0.2)
    assert set(newer) <= set(found)
    assert set(newer["policies"]["pd"]) <= set(after)


@pytest.mark.parametrize(("failures", "verdict"), [(0, "pass"), (3, "undecided"), (12, "fail")])
def test_version_1_gets_its_verdict_from_the_whole_ranges(failures, verdict, tmp_path):
    old = stored(FIRST)
    old["policies"]["pd"]["certificate"]["table"][-1] |= {"share": 1.0, "failures": failures}
    (tmp_path / "audit.json").write_text(json.dumps(old))
    assert read_audit(tmp_path / "audit.json")["verdict"] == verdict


def test_version_2_opens_whole_and_is_what_an_audit_writes(tmp_path):
    assert (found := read_audit(SECOND)) == stored(SECOND)
    result = audit({"pd": Gambler(0.5)}, Wagers(), episodes=100, output=tmp_path / "audit.html")
    assert (written := read_audit(tmp_path / "audit.json")) == result.to_dict()
    assert set(found) <= set(written)
    assert set(found["policies"]["pd"]) <= set(written["policies"]["pd"])


def test_a_comparison_writes_version_1():
    old, written = stored(COMPARISON), compare(Gambler(0.12), CORNERED, Wagers(2)).to_dict()
    assert written["format_version"] == old["format_version"]
    assert set(old) <= set(written)
    assert set(old["regressions"][0]) <= set(written["regressions"][0])


def test_other_files_are_refused(tmp_path):
    with pytest.raises(ValueError, match="not the JSON file of an audit"):
        read_audit(COMPARISON)
    (tmp_path / "audit.json").write_text(json.dumps(stored(SECOND) | {"format_version": 3}))
    with pytest.raises(ValueError, match="Upgrade"):
        read_audit(tmp_path / "audit.json")
