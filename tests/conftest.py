import sys
from pathlib import Path

import pytest
import torch

from dynvo.runtime import native


@pytest.fixture(scope="session")
def shared():
    """The folder beside the checkout that holds real sequences and reference outputs."""
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip(f"needs the real data in {folder}, which is not part of the repository")
    return folder


@pytest.fixture(params=native.INSTRUCTION_SETS)
def instruction_set(request, monkeypatch):
    """Each that this CPU has."""
    use_instruction_set(request.param, monkeypatch)
    torch.manual_seed(0)


@pytest.fixture
def each_instruction_set(monkeypatch):
    """An iterator that puts each into use in turn, for a test that compares them."""
    return (use_instruction_set(name, monkeypatch) for name in native.INSTRUCTION_SETS)


def use_instruction_set(instruction_set, monkeypatch):
    usual, chosen = native.kernels, native.load(instruction_set)
    for name, module in list(sys.modules.items()):
        if name.startswith("dynvo.") and vars(module).get("kernels") is usual:
            monkeypatch.setattr(module, "kernels", chosen)
    monkeypatch.setattr(native, "INSTRUCTION_SET", instruction_set)
