import dataclasses
import os

import pytest

import cudrv
from cudrv.sizes import format_size, parse_size
from support import python


@pytest.mark.parametrize(
    ("given", "stored"),
    [(4096, 4096), ("4096", 4096), ("2GiB", 2**31), (" 1.5 kib ", 1536), ("3MB", 3_000_000), ("50%", "50%")],
)
def test_memory_limit_takes_bytes_sizes_and_shares(configure, given, stored):
    assert configure(memory_limit=given).memory_limit == stored
    assert cudrv.configure().memory_limit == stored


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("memory_limit", value) for value in (-1, 1.5, True, "", "2G", "lots", "101%", "1.5", "1,5GiB", 2**63)),
        *(("max_leases", value) for value in (0, "many", 2.0)),
        ("plan_cache_size", -1),
        *(("pinned_limit", value) for value in (-1, "50%")),
        *(("allocator", value) for value in ("Pool", 1, ["pool"])),
        ("arena_bytes", "big"),
        ("copy_threads", 0),
    ],
)
def test_bad_value_is_named_and_nothing_changes(configure, name, value):
    before = configure()
    with pytest.raises(ValueError, match=f"^{name}: expected"):
        configure(**{"plan_cache_size": 3, name: value})
    assert configure() == before


def test_unknown_setting_lists_the_real_ones():
    with pytest.raises(TypeError, match=r"max_lease;.*max_leases"):
        cudrv.configure(max_lease=2)


def test_none_restores_the_default_and_leaves_the_rest(configure):
    configure(plan_cache_size=2, max_leases=3)
    expected = cudrv.Settings(max_leases=3, plan_cache_size=16, cache_dir=os.environ["CUDRV_CACHE_DIR"])
    assert configure(plan_cache_size=None) == expected


def test_settings_are_frozen():
    with pytest.raises(dataclasses.FrozenInstanceError):
        cudrv.configure().max_leases = 1


def test_environment_gives_the_defaults():
    code = """
from cudrv import configure
print(configure().memory_limit, configure(max_leases=1).max_leases, configure(max_leases=None).max_leases)
"""
    result = python("-c", code, gpu=False, env={"CUDRV_MEMORY_LIMIT": "1KiB", "CUDRV_MAX_LEASES": "5"})
    assert result.stdout.split() == ["1024", "1", "5"]


def test_bad_environment_variable_is_named_on_first_use():
    code = "import cudrv; print('imported'); cudrv.configure()"
    result = python("-c", code, gpu=False, env={"CUDRV_MAX_LEASES": "x"}, check=False)
    assert result.stdout == "imported\n"
    assert "ValueError: CUDRV_MAX_LEASES: expected an integer" in result.stderr


def test_sizes_read_and_print():
    assert parse_size("12.5%", 800) == 100
    assert [format_size(n) for n in (0, 1023, 1536, 100 << 20, 2**40)] == [
        "0 B",
        "1023 B",
        "1.5 KiB",
        "100 MiB",
        "1 TiB",
    ]
