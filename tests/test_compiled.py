"""The cache of compiled kernels."""

import subprocess
import sys

KERNEL = "from calibration.compiled import kernel\n{}\n@kernel\ndef {}():\n    return {}\n"


def test_a_kernel_is_cached_until_one_that_it_calls_changes(tmp_path):
    (tmp_path / "outer.py").write_text(KERNEL.format("from inner import inner", "outer", "inner()"))
    code = "from outer import outer; print(outer(), len(outer.stats.cache_hits))"
    command = [sys.executable, "-B", "-c", f"import sys; sys.path.append('.'); {code}"]
    for value, hits in [(1, 0), (1, 1), (2, 0)]:
        (tmp_path / "inner.py").write_text(KERNEL.format("", "inner", value))
        assert subprocess.check_output(command, cwd=tmp_path, text=True) == f"{value} {hits}\n"
