"""The lines of a worktodo file."""

import pytest

from cudrv.mersenne import read_worktodo


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "worktodo.txt").write_text(text)
        return read_worktodo(tmp_path / "worktodo.txt")

    return read


@pytest.mark.parametrize(
    ("line", "key"),
    [
        ("Factor=M66362159,60,61", None),
        ("Factor=N/A, M66362159, +60, 61", "N/A"),
        ("\\\\ Factor=11,1,20\nFactor=66362159,60,61\\\\ one, two", None),
        ("Factor=66362159,60,61 due 2025-01-31", None),
        ("Factor=AB12,66362159,60,61mine", "AB12"),
        ("Factor=66362159,60,61 # one, 2", None),
    ],
)
def test_forms_of_one_assignment(read, line, key):
    assert read(line) == [(66362159, 60, 61, key)]


def test_other_work_is_skipped_and_counted(read):
    kinds = ["Test", "DoubleCheck", "PRP", "PFactor", "Pminus1", "ECM2", "Cert", "B1=5,B2=9;PRP"]
    found = read("[Worker #1]\n// a note\nFactor=11,1,20\n" + "".join(f"{kind}=N/A,1,2,29,-1\n" for kind in kinds))
    assert isinstance(found, list)
    assert (found, found.skipped) == ([(11, 1, 20, None)], len(kinds))


@pytest.mark.parametrize(
    "line",
    [
        *(f"Factor=11,1,{end}" for end in ("20.5", "20-30", "2O", "2 0", "20,", "20Factor=29,1,20", "")),
        "Factor=11x3,1,20",
        "Factor=1Factor=N/A,29,1,20",
        "Factor=11,1,20Test=1277",
        "Test=29,70,1Factor=11,1,20",
        "[Worker #1] Factor=11,1,20 [mine]",
        "actor=11,1,20",
        "Factor 11,1,20",
    ],
)
def test_damaged_line_is_neither_skipped_nor_read_in_part(read, line):
    with pytest.raises(ValueError, match="line 2: expected Factor="):
        read(f"Factor=11,1,20\n{line}\n")
