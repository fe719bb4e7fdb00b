"""The index of descriptors, against where they were put."""

import numpy as np

from dynvo.mapping.index import PlaceIndex


def test_noisy_descriptors_vote_for_their_own_keyframe_among_hundreds():
    rng, index = np.random.default_rng(0), PlaceIndex()
    stored = rng.integers(256, size=(300, 200, 32), dtype=np.uint8)
    assert not index.votes(stored[0], 300).any()
    for number, descriptors in enumerate(stored):
        index.add(number, descriptors[: 0 if number == 7 else None])
    for number in (0, 131, 299):
        flips = np.packbits(rng.random((200, 256)) < 0.12, axis=1)
        votes = index.votes(stored[number] ^ flips, 300)
        assert votes[number] > 100 and np.flatnonzero(votes).tolist() == [number]
    assert not index.votes(stored[7], 300).any() and not index.votes(stored[0, :0], 300).any()
