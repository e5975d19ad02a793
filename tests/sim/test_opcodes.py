"""Single instructions against exact Python arithmetic, and the simulator against a real GPU."""

import numpy as np
import pytest

from sim import opcodes
from sim.opcode_cases import FAMILIES
from sim.raw import architecture, python

WITH_REFERENCES = [name for name, cases in FAMILIES.items() if any(case.reference for case in cases())]


@pytest.fixture(autouse=True)
def _instructions_exist():
    if architecture() < 90:
        pytest.skip("some of the instructions need compute capability 9.0")


def fail_on(lines):
    """One failure names every wrong instruction."""
    if found := [line for line in lines if line]:
        pytest.fail("\n".join(found), pytrace=False)


@pytest.mark.parametrize("family", WITH_REFERENCES)
def test_instructions_give_the_results_of_exact_arithmetic(cuda, family):
    cases = list(FAMILIES[family]())
    results = opcodes.run(cuda, cases)
    fail_on(opcodes.mismatches(case, row) for case, row in zip(cases, results, strict=True) if case.reference)


@pytest.mark.hardware("compares the simulator with a real GPU")
def test_simulator_agrees_with_hardware_where_only_hardware_knows(cuda, tmp_path):
    """Each line reads: the simulator gave this, not the GPU's that."""
    child = python("-m", "sim.opcodes", tmp_path / "simulated.npz")
    assert child.returncode == 0, child.stderr
    lines = []
    with np.load(tmp_path / "simulated.npz") as simulated:
        for family, make_cases in FAMILIES.items():
            cases = list(make_cases())
            for case, ours, real in zip(cases, simulated[family], opcodes.run(cuda, cases), strict=True):
                lines.append(None if np.array_equal(ours, real) else opcodes.mismatches(case, ours, real))
    fail_on(lines)
