"""numba watches only a kernel's own file, so its cache must not outlive a change to a callee's."""

import ast
import importlib
import sys

import pytest

from robust_gym.core import jit
from tests.helpers import ROOT

KERNEL = "from robust_gym.core.jit import kernel\n{}\n@kernel()\ndef {}():\n    return {}\n"


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Write some modules of a package, then import it as a new process would, and run `top`."""
    (tmp_path / "robust_toy" / "sums").mkdir(parents=True)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def run(**modules):
        for name, text in modules.items():
            (tmp_path / "robust_toy" / "sums" / f"{name}.py").write_text(text)
        importlib.invalidate_caches()
        jit._source_digest.cache_clear()
        try:
            top = importlib.import_module("robust_toy.sums.top").top
            return top(), "cached" if top.stats.cache_hits else "compiled"
        finally:
            for name in [name for name in sys.modules if name.startswith("robust_toy")]:
                del sys.modules[name]

    return run


@pytest.mark.parametrize(
    ("line", "call"),
    [
        ("from robust_toy.sums.middle import middle", "middle()"),
        ("from robust_toy.sums import (\n    leaf as _,\n    middle as m,\n)", "m.middle()"),
    ],
)
def test_a_kernel_is_compiled_again_when_something_that_it_uses_changes(run, line, call):
    middle = KERNEL.format("from robust_toy.sums.leaf import SIZE", "middle", "{} * SIZE")
    top = KERNEL.format(line, "top", f"{call} + 1")
    assert run(leaf="SIZE = 2", middle=middle.format(10), top=top) == (21, "compiled")
    assert run(unrelated="SIZE = 0") == (21, "cached")
    assert run(middle=middle.format(20)) == (41, "compiled")
    assert run(leaf="SIZE = 3") == (61, "compiled")


def test_modules_with_kernels_import_ours_only_in_the_form_that_is_followed():
    sources = {path: path.read_text("utf-8") for path in ROOT.glob("robust_*/**/*.py")}
    with_kernels = {path: text for path, text in sources.items() if "@kernel(" in text}
    assert with_kernels
    for path, text in with_kernels.items():
        for node in ast.parse(text).body:
            if isinstance(node, ast.Import | ast.ImportFrom):
                line = ast.unparse(node)
                ours = "robust_" in line or line.startswith("from .")
                assert not ours or jit._OUR_IMPORTS.match(line), f"{path}: {line}"
