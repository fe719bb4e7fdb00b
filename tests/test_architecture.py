"""Each folder imports only from those listed before it."""

import ast
from pathlib import Path

import pytest

PACKAGE = Path(__file__).resolve().parents[1] / "dynvo"
ORDER = [
    *("errors", "camera", "yaml_files", "config", "result", "_geometry", "_kernels", "geometry"),
    *("runtime", "imaging", "direct"),
    *("depth", "sceneflow", "segmentation", "localisation", "objects", "mapping", "odometry"),
    *("datasets", "results", "evaluation", "viewer", "export", "pipeline", "scenes", "training", "cli"),
]
SOURCES = [path for path in sorted(PACKAGE.rglob("*.py")) if path.parent != PACKAGE or path.stem[0] != "_"]


def imported(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            assert not getattr(node, "level", 0), f"{path} has a relative import"
            for alias in node.names:
                parts = [*getattr(node, "module", "").split("."), *alias.name.split(".")]
                if "dynvo" in parts[:2]:
                    yield parts[parts.index("dynvo") + 1]


@pytest.mark.parametrize("layer", sorted({path.relative_to(PACKAGE).parts[0] for path in SOURCES}))
def test_a_layer_imports_only_earlier_ones(layer):
    allowed = ORDER[: ORDER.index(layer.removesuffix(".py")) + 1]
    paths = [path for path in SOURCES if path.relative_to(PACKAGE).parts[0] == layer]
    assert [(path.name, name) for path in paths for name in imported(path) if name not in allowed] == []


def test_few_modules_lie_at_the_top():
    assert sum(path.parent == PACKAGE for path in SOURCES) <= 8
