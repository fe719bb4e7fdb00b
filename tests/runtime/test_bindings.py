"""How arrays reach the kernels, and what mypy is told of them."""

import re
import weakref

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


@pytest.mark.parametrize("dtype", [np.float64, np.int16, ">f4"])
def test_an_input_of_any_type_byte_order_or_layout_reads_the_same(dtype):
    values, out = np.arange(1, 33).astype(dtype)[::-2], np.empty(16, np.float32)
    kernels.invert(values, None, out, 1)
    np.testing.assert_allclose(out, 1 / np.arange(32, 0, -2), rtol=1e-6)


def test_a_wrong_shape_or_a_read_only_output_is_refused():
    motions = np.tile(np.eye(4), (2, 1, 1))
    for given in (motions[0], motions[:, :3], None):
        with pytest.raises(TypeError):
            _geometry.inverse(given, motions.copy())
    motions.flags.writeable = False
    with pytest.raises(TypeError):
        _geometry.inverse(motions.copy(), motions)


def test_a_later_call_keeps_its_arrays_alive_and_no_longer():
    source, out = np.ones((1, 2, 2, 4), np.float32), np.empty((1, 2, 2, 4), np.float32)
    call, alive = kernels.later.copy(source, out, 0), weakref.ref(source)
    del source
    kernels.run_calls([call], 2)
    assert alive() is not None and (out == 1).all()
    del call
    assert alive() is None
