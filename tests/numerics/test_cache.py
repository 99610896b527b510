"""The cache of compiled code, exercised by real processes on a minimal copy of the package."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from urnest import numerics

CALLEE = """
from urnest.numerics.jit import jit_inline
@jit_inline
def get_constant():
    return {}
"""
CALLER = """
from urnest.numerics.jit import jit
from urnest.callee import get_constant
@jit
def add_constant(value):
    return value + get_constant()
"""
PROGRAM = """
from urnest.caller import add_constant
print(add_constant(1), sum(add_constant.stats.cache_hits.values()))
"""


@pytest.fixture
def package(tmp_path):
    package = tmp_path / "urnest"
    (package / "numerics").mkdir(parents=True)
    for name in ("cache.py", "jit.py"):
        shutil.copy(Path(numerics.__file__).with_name(name), package / "numerics")
    (package / "__init__.py").touch()
    (package / "callee.py").write_text(CALLEE.format(1))
    (package / "caller.py").write_text(CALLER)
    return package


def run_program(package, prefix=""):
    """Return the compiled function's result and the number of cache hits."""
    process = subprocess.run(
        [sys.executable, "-B", "-c", prefix + PROGRAM],
        cwd=package.parent,
        env=os.environ | {"NUMBA_CACHE_DIR": str(package.parent / "cache")},
        capture_output=True,
        text=True,
    )
    assert process.returncode == 0, process.stderr
    return tuple(map(int, process.stdout.split()))


def test_change_to_inlined_function_invalidates_cache(package):
    assert run_program(package) == (2, 0)
    assert run_program(package) == (2, 1)
    (package / "callee.py").write_text(CALLEE.format(7))
    assert run_program(package) == (8, 0)


@pytest.mark.parametrize(
    ("pattern", "corrupt"),
    [
        ("*.nbc", lambda content: content[: len(content) // 2]),
        ("*.nbc", lambda content: content[:200] + bytes(300) + content[500:]),
        ("*.nbi", lambda content: b""),
    ],
    ids=["truncated_data", "zeroed_data", "empty_index"],
)
def test_corrupt_entry_is_recompiled_and_replaced(package, pattern, corrupt):
    run_program(package)
    (path,) = package.parent.rglob(pattern)
    path.write_bytes(corrupt(path.read_bytes()))
    assert run_program(package) == (2, 0)
    assert run_program(package) == (2, 1)


def test_failed_write_does_not_revive_stale_code(package):
    pytest.importorskip("resource")
    run_program(package)
    (package / "callee.py").write_text(CALLEE.format(7))
    # The limit admits the index file, but not the data file.
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (3000, 3000))"
    assert run_program(package, limit) == (8, 0)
    assert run_program(package) == (8, 0)
