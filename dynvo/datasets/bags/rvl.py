"""RVL, the run-length and variable-length coding of depth (Wilson, 2017), decoded with whole arrays.

The stream is a list of numbers: a count of zeros, a count of other pixels, then each of those as its zigzag
difference from the last; and again. A number is written three bits to a nibble, lowest first, and the
nibble's top bit says that more follow. Nibbles fill little-endian 32-bit words from the top.
"""

import numpy as np

MAX_NIBBLES = 11  # in a 32-bit number


def decode(data: np.ndarray, pixels: int) -> np.ndarray:
    """That many uint16 values, from uint8 data. Raises ValueError where it is damaged."""
    numbers = _numbers(data)
    runs: list[int] = []
    listed, place, done = numbers.data, 0, 0
    while done < pixels:
        if place + 2 > len(listed):
            raise ValueError("it ends early")
        runs += (zeros := listed[place], others := listed[place + 1])
        place, done = place + 2 + others, done + zeros + others
    if done != pixels or place > len(listed):
        raise ValueError("its runs do not fit its size")
    lengths = np.array(runs)
    is_measured = np.arange(len(lengths)) % 2 == 1
    zigzag = numbers[:place][is_measured.repeat(np.where(is_measured, lengths, 2))]
    values = np.zeros(pixels, np.uint16)
    values[is_measured.repeat(lengths)] = np.cumsum((zigzag >> 1) ^ -(zigzag & 1))
    return values


def _numbers(data: np.ndarray) -> np.ndarray:
    ordered = data[: len(data) // 4 * 4].reshape(-1, 4)[:, ::-1].ravel()
    nibbles = np.column_stack([ordered >> 4, ordered & 15]).ravel()
    ends = np.flatnonzero(nibbles < 8)
    lengths, numbers = np.diff(ends, prepend=-1), nibbles[ends].astype(np.int64)
    longer = np.flatnonzero(lengths > 1)
    for step in range(1, MAX_NIBBLES):  # from each number's highest nibble down
        numbers[longer] = numbers[longer] << 3 | nibbles[ends[longer] - step] & 7
        longer = longer[lengths[longer] > step + 1]
    return numbers
