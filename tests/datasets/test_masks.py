"""The user's masks."""

import numpy as np
import pytest
import rigs
from bags import rgbd, write_bag
from PIL import Image
from recordings import SHAPE, depth, grey, save, tum_folder

from dynvo import DynvoError, open_sequence

INTRINSICS = (60, 60, 31.5, 23.5)


def save_palette(path, value):
    image = Image.fromarray(grey(value))
    image.putpalette(bytes(range(255, -1, -1)) * 3)
    path.parent.mkdir(exist_ok=True)
    image.save(path)


@pytest.mark.parametrize("name", ["{}.png", "mask_{:06d}.png", "v2_frame{}.png"])
@pytest.mark.parametrize(
    ("write", "base"),
    [
        (lambda path, n: save(path, grey(n)), 1),
        (lambda path, n: save(path, depth(n)), 1000),
        (save_palette, 1),
    ],
)
def test_instances_pair_by_name_or_number(tmp_path, name, write, base):
    for k in (1, 3):
        write(tmp_path / "masks" / name.format(k), base + k)
    sequence = open_sequence(tum_folder(tmp_path / "in"), INTRINSICS, instances=tmp_path / "masks")
    found = [None if frame.instances is None else frame.instances[0, 0] for frame in sequence.select(1)]
    assert found == [base + 1, None, base + 3]


def test_a_bags_instances_go_by_position(tmp_path):
    path = write_bag(
        tmp_path / "a.bag", [(topic, k, content) for k in range(3) for topic, _, content in rgbd()]
    )
    save(tmp_path / "masks/2.png", grey(7))
    assert [frame.instances is None for frame in open_sequence(path, instances=tmp_path / "masks")] == [
        1,
        1,
        0,
    ]


def test_masks_are_rectified_like_the_image(tmp_path):
    left = rigs.spot_images("equidistant")[0]
    for name, pixels in (
        ("color/0", left),
        ("depth/0", depth(1, left.shape)),
        ("masks/0", np.uint16(999) * (left > 60)),
    ):
        save(tmp_path / f"{name}.png", pixels)
    (tmp_path / "calib.yaml").write_text(
        f"K: {rigs.LEFT.tolist()}\nD: [0.03, 0, 0, 0]\ndistortion_model: fisheye"
    )
    (frame,) = open_sequence(
        tmp_path, depth_scale=1, ignore=tmp_path / "masks/0.png", instances=tmp_path / "masks"
    )
    assert frame.ignore.dtype == bool and np.array_equal(frame.instances, 999 * frame.ignore)
    assert rigs.centroid(frame.ignore) == pytest.approx(rigs.centroid(frame.image), abs=0.5)


def test_what_is_painted_on_a_transparent_layer_is_ignored(tmp_path):
    layer = grey(0, (*SHAPE, 4))
    layer[:5, :, 3] = 255
    save(tmp_path / "layer.png", layer)
    frame = next(iter(open_sequence(tum_folder(tmp_path / "in"), INTRINSICS, ignore=tmp_path / "layer.png")))
    assert frame.ignore[:5].all() and not frame.ignore[5:].any()


@pytest.mark.parametrize(
    ("option", "name", "pixels", "message"),
    [
        ("ignore", "0.png", grey(255), "would ignore every pixel"),
        ("ignore", "0.png", grey(0, (9, 9)), "0.png: is 9×9 but"),
        ("instances", "77.png", grey(0), "no mask has the name or number of a frame"),
        ("instances", "0.jpg", grey(0), "save them as PNG"),
    ],
)
def test_bad_masks_are_named(tmp_path, option, name, pixels, message):
    save(path := tmp_path / "masks" / name, pixels)
    with pytest.raises(DynvoError, match=message):
        list(
            open_sequence(
                tum_folder(tmp_path / "in"),
                INTRINSICS,
                **{option: path if option == "ignore" else path.parent},
            )
        )
