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


def test_dropped_keyframes_get_no_votes_and_the_others_keep_theirs():
    index, stored = PlaceIndex(), np.random.default_rng(0).integers(256, size=(30, 50, 32), dtype=np.uint8)
    for number in range(29):
        index.add(number, stored[number])
    index.keep_only([3, 4, 20])
    index.add(29, stored[29])
    votes = index.votes(stored.reshape(-1, 32), 30)
    assert {number: votes[number] for number in np.flatnonzero(votes)} == dict.fromkeys([3, 4, 20, 29], 50)
