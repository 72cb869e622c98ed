# SPDX-License-Identifier: GPL-2.0-only
"""The check of the includes can fail."""

import subprocess
from pathlib import Path

CHECK = Path(__file__).parents[2] / "scripts/check-includes"


def test_a_cycle_between_modules_is_refused(tmp_path):
    (tmp_path / "host").mkdir()
    (tmp_path / "host/a.c").write_text('#include "host/a.h"\n#include "host/b.h"\n')
    (tmp_path / "host/b.h").write_text('#include "c.h"\n')
    assert subprocess.run([CHECK, tmp_path]).returncode == 0

    (tmp_path / "host/c.c").write_text('#include "host/a.h"\n')
    done = subprocess.run([CHECK, tmp_path], capture_output=True, text=True)
    assert done.returncode and "host/c" in done.stderr
