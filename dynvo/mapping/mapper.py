"""The layer above the odometry. It adjusts keyframes, closes loops and joins submaps."""

from collections.abc import Iterator

import numpy as np

from dynvo.errors import OutputError
from dynvo.geometry.se3 import inverse
from dynvo.localisation.covisibility import Link, Pair
from dynvo.localisation.keyframe import Match
from dynvo.localisation.localiser import Localiser
from dynvo.mapping.culling import Culling
from dynvo.mapping.loops import LoopDetector
from dynvo.mapping.pose_graph import PoseGraph
from dynvo.mapping.refinement import link_overlapping
from dynvo.mapping.saved_map import SavedMap

WINDOW, WINDOW_EVERY = 10, 8  # keyframes that are adjusted after a new link; frames that pass in between
MOST_STEPS = 8
LINKS_A_FRAME = 2000  # that a closure adds to its problem, or passes over when it solves that


class Mapper:
    def __init__(self, localiser: Localiser, close_loops: bool, saved: SavedMap | None, most: int) -> None:
        """`most` is how many of this run's keyframes keep their samples."""
        self._localiser, self._keyframes = localiser, localiser.keyframes
        self._downs = saved.restore(localiser) if saved else {}  # gravity in each camera that had an IMU
        self._loaded = localiser.submaps.current  # how many submaps the saved map has
        self._detector = LoopDetector(localiser, close_loops)
        self.loops: list[Pair] = []  # joins of submaps too
        self._closing: Iterator[int] | None = None
        self._revision, self._adjusted = self._keyframes.graph.revision, 0  # and the frame of that
        self._seen = self._revision  # in the last frame
        self._culling, self._taken = Culling(self._keyframes, most), -1  # the newest keyframe's number

    def update(self, belief: np.ndarray) -> None:
        """After each frame. `belief` says which of its cells are static."""
        self._take_keyframe()
        # A frame that has measured links has done its share of work, so the adjustment waits for the next.
        revision, self._seen = self._seen, self._keyframes.graph.revision
        if not self._closing:
            frame = len(self._localiser.path)
            if revision > self._revision and frame >= self._adjusted + WINDOW_EVERY:
                self._revision, self._adjusted = self._seen, frame
                self._adjust_window()
                self._culling.cull()
            if match := self._detector.search(belief):
                self._close(match, belief)
        self._culling.hold_limit()
        work = 0
        while self._closing and work < LINKS_A_FRAME:
            if (more := next(self._closing, None)) is None:
                self._closing = None
            work += more or 0

    def refine(self) -> None:
        sum(self._closing or ())  # which runs it to its end
        self._closing = None
        if self.loops:
            link_overlapping(self._keyframes)
        for submap in np.unique(self._keyframes.submaps).tolist():
            sum(self._adjust_submap(submap, {}))

    def saved(self) -> SavedMap:
        if not len(self._keyframes.submaps):
            raise OutputError("there is no map to save: no frame has become a keyframe")
        return SavedMap.of(self._keyframes, self._downs)

    def notes(self) -> list[str]:
        astray = self._loaded and self._localiser.submaps.current >= self._loaded
        notes = ["The camera is not found in the loaded map, so its pose is not in that world."] * astray
        if count := self._culling.over_limit:
            notes.append(f"The map reached max_keyframes: {count} were dropped where they lay closest.")
        return notes

    def _take_keyframe(self) -> None:
        localiser = self._localiser
        keyframe = self._keyframes.made_at(localiser.query.frame.time)
        if keyframe and keyframe.number > self._taken:
            self._taken = keyframe.number
            self._culling.watch(keyframe.number)
            self._detector.follow()
            if localiser.inertial.predicts and (down := localiser.inertial.down) is not None:
                self._downs[keyframe.number] = down @ localiser.fix.T_world_camera[:3, :3]

    def _adjust_window(self) -> None:
        """One step on the keyframes nearest to the camera."""
        keyframes = self._keyframes
        window = keyframes.local.numbers[:WINDOW]
        if not (links := keyframes.graph.touching(window)):
            return
        numbers = sorted({number for pair in links for number in pair})
        graph, origin = PoseGraph(), (keyframes.submaps == keyframes.submaps[window[0]]).argmax()
        graph.add_poses(numbers, keyframes.T_world_keyframe)
        graph.add_links(links)
        free = np.array([number in window and number != origin for number in numbers])
        for number in np.compress(~free, numbers).tolist():
            graph.hold(number)
        sum(graph.step())
        keyframes.T_world_keyframe[np.compress(free, numbers)] = graph.poses()[free]

    def _close(self, match: Match, belief: np.ndarray) -> None:
        """The frame becomes a keyframe, linked to the new keyframes and to the old ones that it matches."""
        localiser, keyframes = self._localiser, self._keyframes
        if not (own := localiser.keep(belief)):
            return
        self._take_keyframe()
        if not (links := keyframes.measure_links(match, own.number)):
            return
        here, there = localiser.submaps.current, int(keyframes.submaps[match.keyframes[0].number])
        if here == there:
            self._closing = self._adjust_submap(here, links)
            return
        self._add_loop(links)
        T_there_here = match.T_world_camera @ inverse(keyframes.T_world_keyframe[own.number])
        if there < here:
            localiser.join(here, there, T_there_here)
        else:
            localiser.join(there, here, inverse(T_there_here))
        self._detector.measure_ways()

    def _add_loop(self, links: dict[Pair, Link]) -> None:
        self.loops += list(links)[:1]
        for pair, link in links.items():
            self._keyframes.graph.add(pair, link)

    def _adjust_submap(self, submap: int, loop: dict[Pair, Link]) -> Iterator[int]:
        """Solves the whole submap with a new loop's links, and yields the size of each piece of that work.

        Frames may be tracked in between, against the poses as they were.
        """
        keyframes, localiser = self._keyframes, self._localiser
        inside = keyframes.submaps == submap
        numbers, graph = np.flatnonzero(inside).tolist(), PoseGraph()
        if loop:
            graph.add_links(loop, robust=False)  # a robust loss would take its large error for an outlier's
        for reached, links in keyframes.graph.in_parts(numbers[0], len(inside), LINKS_A_FRAME):
            graph.add_poses(reached, keyframes.T_world_keyframe)
            graph.add_links(links)
            yield len(links)
        downs = {} if localiser.inertial.fault else self._downs
        graph.hold_origin(numbers[0], {n: downs[n] for n in numbers if n in downs})
        for _ in range(MOST_STEPS):
            yield from graph.step()
            if graph.has_converged:
                break
        yield len(numbers)

        poses = graph.poses()
        corrections = poses @ inverse(keyframes.T_world_keyframe[numbers])
        keyframes.T_world_keyframe[numbers] = poses
        # Keyframes that were made meanwhile follow the last that was solved.
        later = len(inside) + np.flatnonzero(keyframes.submaps[len(inside) :] == submap)
        keyframes.T_world_keyframe[later] = corrections[-1] @ keyframes.T_world_keyframe[later]
        self._add_loop(loop)
        if localiser.submaps.current == submap and keyframes.local.numbers:
            localiser.move(corrections[min(np.searchsorted(numbers, localiser.anchor), len(numbers) - 1)])
            self._detector.measure_ways()
