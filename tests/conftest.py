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
    usual, chosen = native.kernels, native.load(request.param)
    for name, module in list(sys.modules.items()):
        if name.startswith("dynvo.") and vars(module).get("kernels") is usual:
            monkeypatch.setattr(module, "kernels", chosen)
    monkeypatch.setattr(native, "INSTRUCTION_SET", request.param)
    torch.manual_seed(0)
