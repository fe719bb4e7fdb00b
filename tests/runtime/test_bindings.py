"""How arrays reach the kernels, and what mypy is told of them."""

import re

import numpy as np
import pytest
from stubs import stubs

from dynvo import _geometry
from dynvo.runtime.native import kernels


def test_the_stubs_are_current():
    for path, text in stubs().items():
        assert path.read_text(encoding="utf-8") == text, "run `make stubs`"


def test_every_argument_has_a_name():
    assert [found for text in stubs().values() for found in re.findall(r"def (\w+)\(.*\barg\d*:", text)] == []


@pytest.mark.parametrize("out", [np.empty((8, 8)), np.empty((8, 16), np.float32)[:, ::2]])
def test_an_output_that_would_be_copied_is_refused(out):
    with pytest.raises(TypeError):
        kernels.blur(np.ones((8, 8), np.float32), out, 1)


def test_inputs_are_converted_and_outputs_are_not():
    inverses = np.empty((1, 4, 4))
    _geometry.inverse(motions=np.eye(4, dtype=np.float32)[None], inverses=inverses)
    np.testing.assert_array_equal(inverses[0], np.eye(4))
    with pytest.raises(TypeError):
        _geometry.inverse(inverses, inverses.astype(np.float32))
