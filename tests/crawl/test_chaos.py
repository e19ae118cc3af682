"""The short form of `python -m benchmarks.chaos`."""

import pytest

from tests.support.chaos import run_stage


@pytest.mark.parametrize(("stage", "restarts"), [("sentinel", 3), ("cluster", 0)])
def test_no_page_is_lost_and_each_repeat_has_its_fault(stage, restarts):
    result = run_stage(stage, pages=1500, kills=4, seed=1, lease=8, delay=0.1)

    names = ("kills", "freezes", "Redis restarts", "failovers")
    assert [result["faults"].get(name, 0) for name in names] == [4, 1, restarts, 1]
    assert result["faults"]["exceptions"] > 20
    assert (result["lost"], result["unexcused"], result["wrong in feed"]) == (0, 0, 0)
