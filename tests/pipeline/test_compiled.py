import os
import shutil
import subprocess
import sys

import pytest

from pipeline import compiled
from pipeline.method.signals import screen

SOURCES = {
    "top": "from pipeline.middle import (\n    A,\n    b,\n)\n",
    "middle": "from pipeline.parts import leaf\n",
    "parts/leaf": "SIZE = 1\n",
    "apart": "SIZE = 1\n",
}


def digest_with(root, changed=None):
    for name, text in SOURCES.items():
        path = root / "pipeline" / f"{name}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text + "SIZE = 2\n" * (name == changed))
    return compiled.source_digest("pipeline.top", root)


@pytest.mark.parametrize("changed", SOURCES)
def test_a_digest_follows_the_sources_that_a_module_rests_on(tmp_path, changed):
    before, after = digest_with(tmp_path / "a"), digest_with(tmp_path / "b", changed)

    assert (before == after) == (changed == "apart")


def test_the_engines_kernels_are_keyed_on_the_digest():
    stamp = screen._screen._cache._cache_file._source_stamp

    assert stamp == compiled.source_digest("pipeline.method.signals.screen")


def test_a_kernel_is_cached_until_a_function_in_another_file_changes(tmp_path):
    folder = tmp_path / "pipeline"
    folder.mkdir()
    (folder / "__init__.py").touch()
    shutil.copy(compiled.__file__, folder)
    (folder / "outer.py").write_text(
        "from pipeline.compiled import kernel\nfrom pipeline.inner import size\n"
        "@kernel\ndef twice():\n    return 2 * size()\n"
    )
    script = "from pipeline.outer import twice; print(twice(), len(twice.stats.cache_hits))"

    def run(size):
        (folder / "inner.py").write_text(
            f"from pipeline.compiled import inlined\n@inlined\ndef size():\n    return {size}\n"
        )
        place = {"cwd": tmp_path, "env": os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}}
        return subprocess.check_output([sys.executable, "-c", script], text=True, **place).split()

    assert [run(1), run(1), run(10)] == [["2", "0"], ["2", "1"], ["20", "0"]]
