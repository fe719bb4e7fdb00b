"""The camera and the movers in 3D, their speeds, and the tracker's status."""

import math
from collections import defaultdict, deque

import numpy as np
import rerun as rr

from dynvo.geometry.se3 import from_vector, rigid, to_rows
from dynvo.results.colours import colour_of
from dynvo.viewer.entries import LINE, Entries, Entry, Shown, packed

TRAIL_FRAMES = 60
PIECE = 50  # poses: paths are logged in pieces, since sending a whole one each frame grows without bound
ARROW_SECONDS = 0.5
CAMERA_COLOUR, ADJUSTED_COLOUR, KEYFRAME_COLOUR = (255, 255, 255), (255, 214, 10), (90, 200, 250)
LOOP_COLOUR = (80, 230, 120)


class CameraDrawing:
    def __init__(self) -> None:
        self.path: list[np.ndarray] = []
        self.time, self.keyframes, self.loops, self.status = 0.0, 0, 0, ""

    def motion(self, frames: list[Shown]) -> Entries:
        poses, every = np.array([frame.result.pose for frame in frames]), list(range(len(frames)))
        yield Entry("world/camera", _transforms(poses), every)
        speeds, pieces = {}, defaultdict[int, dict](dict)
        for place, (frame, position) in enumerate(zip(frames, poses[:, :3, 3], strict=True)):
            if self.path:
                speeds[place] = math.dist(position, self.path[-1]) / (frame.result.time - self.time)
                piece = (len(self.path) - 1) // PIECE
                pieces[piece][place] = np.array([*self.path[piece * PIECE :], position], np.float32)
            self.path.append(position)
            self.time = frame.result.time
        if speeds:
            yield Entry("speed/camera", rr.Scalars.columns(scalars=list(speeds.values())), list(speeds))
        for piece, lines in pieces.items():
            colours, radii = packed([CAMERA_COLOUR] * len(lines)), np.array([LINE] * len(lines))
            strips = rr.LineStrips3D.columns(strips=list(lines.values()), colors=colours, radii=radii)
            yield Entry(f"world/path/{piece}", strips, list(lines))

    def new_keyframes(self, frames: list[Shown]) -> Entries:
        """A dot for each, where it was when its piece last grew or a loop was last closed."""
        pieces = defaultdict[int, dict](dict)
        for place, frame in enumerate(frames):
            poses, loops = frame.internals.keyframes, frame.internals.loops
            if len(loops) > self.loops:
                self.keyframes, self.loops = 0, len(loops)
                lines = rr.LineStrips3D.columns(strips=poses[np.array(loops), :3, 3])
                yield Entry("world/loops", rr.LineStrips3D.from_fields(colors=LOOP_COLOUR, radii=LINE))
                yield Entry("world/loops", lines.partition([len(loops)]), [place])
            for number in range(self.keyframes, len(poses)):
                pieces[number // PIECE][place] = poses[number - number % PIECE : number + 1, :3, 3]
            self.keyframes = len(poses)
        for piece, dots in pieces.items():
            path = f"world/keyframes/{piece}"
            yield Entry(path, rr.Points3D.from_fields(colors=KEYFRAME_COLOUR, radii=rr.Radius.ui_points(4)))
            columns = rr.Points3D.columns(positions=np.concatenate(list(dots.values())))
            yield Entry(path, columns.partition(list(map(len, dots.values()))), list(dots))

    def statuses(self, frames: list[Shown]) -> Entries:
        changes = {}
        for place, (result, *_) in enumerate(frames):
            status = result.status + f": {result.reason}" * bool(result.reason)
            status += f" (submap {result.submap}, not joined to the first)" * bool(result.submap)
            if status != self.status:
                changes[place] = self.status = status
        if changes:
            yield Entry("status", rr.TextDocument.columns(text=list(changes.values())), list(changes))


def chase(frames: list[Shown], T_level_world: np.ndarray) -> Entries:
    """A level frame that follows the camera's position and heading, for the outdoor view to ride on."""
    poses = T_level_world @ np.array([frame.result.pose for frame in frames])
    headings = np.arctan2(poses[:, 1, 2], poses[:, 0, 2])
    vectors = np.column_stack([poses[:, :3, 3], np.outer(headings, [0, 0, 1])])
    yield Entry("chase", _transforms(from_vector(vectors)), list(range(len(frames))))


def adjusted_path(poses: np.ndarray) -> Entries:
    yield Entry("world/adjusted_path", rr.LineStrips3D([poses[:, :3, 3]], colors=ADJUSTED_COLOUR, radii=LINE))


class MoverDrawing:
    def __init__(self) -> None:
        self.trails: dict[int, deque[np.ndarray]] = defaultdict(lambda: deque(maxlen=TRAIL_FRAMES))
        self.styled: set[int] = set()

    def changed(self, frames: list[Shown]) -> list[int]:
        """The places of frames that have movers, or follow one that had. Call it before `movers`."""
        present = [bool(self.trails), *(bool(frame.result.objects) for frame in frames)]
        return [place for place in range(len(frames)) if present[place] or present[place + 1]]

    def movers(self, frames: list[Shown], places: list[int]) -> Entries:
        movers, trails, speeds = [], [], defaultdict[int, dict](dict)
        for place in places:
            present = frames[place].result.objects
            for id in self.trails.keys() - {mover.id for mover in present}:
                del self.trails[id]
                yield Entry(
                    f"speed/{id}", rr.Clear.columns(is_recursive=[False]), [place]
                )  # a gap in the plot
            for mover in present:
                self.trails[mover.id].append(mover.centre)
                trails.append(np.array(self.trails[mover.id], np.float32))
                speeds[mover.id][place] = mover.speed
            movers += present
        for id, own in speeds.items():
            if id not in self.styled:
                self.styled.add(id)
                yield Entry(f"speed/{id}", rr.SeriesLines(colors=colour_of(id), names=f"object {id}"))
            yield Entry(f"speed/{id}", rr.Scalars.columns(scalars=list(own.values())), list(own))
        colours = packed(colour_of(mover.id) for mover in movers)
        centres, velocities, sizes, axes = (
            np.reshape([getattr(mover, name) for mover in movers], (-1, width))
            for name, width in (("centre", 3), ("velocity", 3), ("size", 3), ("axes", 9))
        )
        quaternions = to_rows(rigid(axes.reshape(-1, 3, 3), centres))[:, 3:]
        drawn = {
            "boxes": rr.Boxes3D.columns(
                centers=centres, half_sizes=sizes / 2, quaternions=quaternions, colors=colours
            ),
            "trails": rr.LineStrips3D.columns(strips=trails, colors=colours),
            "velocities": rr.Arrows3D.columns(
                origins=centres, vectors=velocities * ARROW_SECONDS, colors=colours
            ),
        }
        counts = [len(frames[place].result.objects) for place in places]
        for name, columns in drawn.items():
            yield Entry(f"world/objects/{name}", columns.partition(counts), places)


def setting(frustum: rr.Pinhole) -> Entries:
    """What holds for the whole run."""
    for path in ("/", "chase"):
        yield Entry(path, rr.ViewCoordinates.FLU)
    yield Entry("world/camera/frustum", frustum)
    yield Entry("speed/camera", rr.SeriesLines(colors=CAMERA_COLOUR, names="camera"))
    yield Entry("world/objects/boxes", rr.Boxes3D.from_fields(radii=LINE))
    yield Entry("world/objects/trails", rr.LineStrips3D.from_fields(radii=LINE))
    yield Entry("world/objects/velocities", rr.Arrows3D.from_fields(radii=LINE))


def _transforms(poses: np.ndarray) -> rr.ComponentColumnList:
    return rr.Transform3D.columns(translation=poses[:, :3, 3], mat3x3=poses[:, :3, :3])
