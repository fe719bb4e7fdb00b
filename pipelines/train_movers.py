"""Trains the four models of movers on generated clips, starting from the shipped ones. See docs/objects.md.

python pipelines/train_movers.py --out out/movers
"""

import argparse
from pathlib import Path

from dynvo.training.movers import train

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument(
        "--out", type=Path, required=True, help="for clips and weights; it resumes from there"
    )
    parser.add_argument("--rounds", type=int, default=3, help="of recording and training")
    parser.add_argument("--clips", type=int, default=600, help="recorded in each round")
    parser.add_argument("--steps", type=int, default=3000, help="of the cell network in each round")
    arguments = parser.parse_args()
    for line in train(arguments.out, arguments.rounds, arguments.clips, arguments.steps):
        print(line, flush=True)
