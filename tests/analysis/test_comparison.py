

def test_two_policies_that_nearly_always_fail_are_not_called_the_same():
    change = compare(Gambler(1), Gambler(1, die=1), Wagers(), episodes=600, **QUIET)
    assert change.verdict == "undecided"
    assert "Both nearly always fail" in str(change)
