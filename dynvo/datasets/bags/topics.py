"""Which of a bag's topics to track, and which CameraInfo belongs to each."""

import re
from collections.abc import Iterable
from pathlib import Path

from dynvo.datasets.bags.messages import LEFT, RIGHT, Picture
from dynvo.datasets.recording import Given
from dynvo.errors import InputError


def choose(path: Path, firsts: dict[str, Picture], given: Given) -> tuple[Picture, Picture]:
    """From each image topic's first message: that of the image, and that of its depth or right image."""
    listed = f"its image topics are {', '.join(firsts) or 'none'}"
    if given.topics:
        if len(set(given.topics)) != 2 or set(given.topics) - firsts.keys():
            raise InputError(
                f"{path}: --topics takes the image's, then the depth's or right image's; {listed}"
            )
        return firsts[given.topics[0]], firsts[given.topics[1]]
    for rig in given.calibration:  # Kalibr names the topics that it was calibrated on
        if rig.right and rig.left.topic in firsts and rig.right.topic in firsts:
            return firsts[rig.left.topic], firsts[rig.right.topic]

    once = [
        p
        for name, p in firsts.items()
        if re.sub("/compressed(Depth)?$", "", name) not in firsts.keys() - {name}
    ]
    depths, images = [p for p in once if p.is_depth], [p for p in once if not p.is_depth]
    pairs = [
        (a, b)
        for a in images
        for b in images
        if a is not b and LEFT.search(a.topic) and RIGHT.search(b.topic)
    ]
    if depths and not (pairs and given.stereo):
        pairs = [(image, depth) for image in images for depth in depths]
        pairs = [(image, depth) for image, depth in pairs if image.shares_frame(depth)] or pairs
    if not pairs:
        raise InputError(f"{path}: found no image with depth or a right image; {listed}; see --topics")
    if len(pairs) > 1:
        options = " or ".join(f"--topics {a.topic},{b.topic}" for a, b in pairs)
        raise InputError(f"{path}: more than one pair of topics could be tracked; give {options}")
    return pairs[0]


def info_topic(topic: str, infos: Iterable[str]) -> str | None:
    """The one in the nearest namespace above the image's, or in info/ below that."""
    above = [info for info in infos if topic.startswith(re.sub("(/info)?/[^/]*$", "/", info))]
    return max(above, key=lambda info: info.count("/"), default=None)
