"""Each driver call of each of the soak's steps fails in turn."""

import gc
import itertools

import numpy as np
import pytest

import cudrv
import soak_features
import soak_steps
from cudrv import sim

pytestmark = [pytest.mark.simulator("it makes the calls fail"), pytest.mark.slow]
STEPS = [*soak_steps.available(), *soak_features.available()] if sim.installed() else []


def holdings():
    gc.collect()
    allocator = cudrv.context().allocator
    cudrv.context().synchronize()
    allocator._reclaim()
    allocator.trim()
    return {"reserved": allocator.stats().reserved, "pinned": allocator.stats().pinned, **sim.live_handles()}


@pytest.mark.parametrize("step", STEPS, ids=lambda step: step.__name__)
def test_a_failed_call_gives_an_error_or_the_right_result_and_leaks_nothing(step):
    state = soak_steps.State(soak_steps.Shared(256), None)

    def run():
        state.rng = np.random.default_rng(0)
        step(state)

    for _ in range(2):
        run()
        before = holdings()
    for n in itertools.count(1):
        failure = sim.fail_call(n)
        try:
            run()
        except cudrv.Error:
            assert failure.fired
        finally:
            failure.cancel()
        if not failure.fired:
            break
        run()
        after = holdings()
        if after["streams"] > before["streams"]:
            # An access log holds a dropped stream until a later use replaces its entry.
            run()
            after = holdings()
        # Each stream makes a few events when it first needs them, and keeps them.
        assert after["events"] <= before["events"] + 2 * after["streams"]
        assert after | {"events": 0} == before | {"events": 0}, f"after call {n}, {failure.fired}, failed"
    assert n > 1
