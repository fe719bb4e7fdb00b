"""Writes the compiled modules' type stubs: `make stubs`. A test checks that they are current."""

import re
from importlib import import_module
from pathlib import Path

from nanobind.stubgen import StubGen

PACKAGE = Path(__file__).resolve().parents[1] / "dynvo"
HEADING = "# Written by `make stubs` from the bindings in csrc/.\n"


def stub_of(name):
    module = import_module(f"dynvo.{name}")
    generator = StubGen(module, include_docstrings=False)
    generator.put(module)
    text = re.sub(r"^(\w+: \w+) = \w+$", r"\1", generator.get(), flags=re.M)  # values differ by build
    text = re.sub(r"^from \S+ import later as later$", "later: Any", text, flags=re.M)
    text = re.sub(r"Annotated\[(NDArray\[.*?\]), dict\(.*?\)\]", r"\1", text)  # mypy reads no shapes
    text = text.replace("import Annotated", "import Any" if "Any" in text else "import Annotated")
    return HEADING + re.sub(r"from typing import Annotated\n|(?<=\n\n)\n", "", text).strip() + "\n"


def stubs():
    """Each file's text. One stub serves the kernels in every instruction set."""
    widest = import_module("dynvo._kernels_baseline").instruction_sets()[-1]
    names = {"_geometry": "_geometry", "_kernels": f"_kernels_{widest}"}
    return {PACKAGE / f"{stub}.pyi": stub_of(module) for stub, module in names.items()}


if __name__ == "__main__":
    for path, text in stubs().items():
        path.write_text(text, encoding="utf-8")
