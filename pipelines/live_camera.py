"""Track a live camera until Ctrl-C, always on its newest frame. A recording is played at its own rate.

python pipelines/live_camera.py realsense
python pipelines/live_camera.py capture:0 --calibration stereo.yaml
"""

import argparse
from contextlib import suppress

from dynvo import Odometry, open_sequence
from dynvo.datasets import replay

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source")
    parser.add_argument("--calibration", nargs="+")
    args = parser.parse_args()
    source = open_sequence(args.source, calibration=args.calibration)
    camera = source if source.live else replay(source)
    odometry = Odometry(camera.camera, imu=camera.imu)
    with suppress(KeyboardInterrupt):
        for frame in camera:
            result = camera.physical(
                odometry.track(
                    frame.image, depth=frame.depth, right=frame.right, time=frame.time, imu=frame.imu
                )
            )
            position = result.pose[:3, 3].round(3)
            print(f"{result.status} at {position}; {len(result.objects)} movers; {camera.dropped} dropped")
    for message in camera.unreadable:
        print(message)
