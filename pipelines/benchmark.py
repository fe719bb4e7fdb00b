"""Time every interface, and run the long trials, on generated scenes. Run it on an idle machine.

python pipelines/benchmark.py
python pipelines/benchmark.py --only walkers jobs growth training long drive tripod    # minutes each
"""

import argparse
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Any

import cv2
import numpy as np
import psutil
import torch
from benchmark_commands import Rows, commands, growth, jobs, training

from dynvo import Imu, Odometry
from dynvo.evaluation.camera import segment_errors
from dynvo.imaging.filters import blur, local_contrast, to_grey
from dynvo.imaging.lens import Lens
from dynvo.imaging.resampling import halve
from dynvo.pipeline import track_sequence
from dynvo.result import Result
from dynvo.runtime.threads import limited
from dynvo.sceneflow import SceneFlow, dense_se3, se3, weights
from dynvo.sceneflow.architecture import PLAIN
from dynvo.sceneflow.network import Raft3D
from dynvo.sceneflow.projection import backproject, pixel_grid, project
from dynvo.scenes import Scene, trials
from dynvo.scenes.demo import demo_scene, room
from dynvo.scenes.imu import imu_rows
from dynvo.scenes.sequence import render_sequence

Shot = dict[str, Any]  # the arguments of `Odometry.track`


def shot(scene: Scene, time: float) -> Shot:
    view, baseline = scene.render(time), scene.camera.baseline
    other = {"right": scene.render(time, baseline).image} if baseline else {"depth": view.depth}
    return {"image": view.image, "time": time} | other


def tracked(odometry: Odometry, shots: Iterable[Shot]) -> Iterator[tuple[Result, float]]:
    """Each result, and its milliseconds."""
    for arguments in shots:
        began = perf_counter()
        result = odometry.track(**arguments)
        yield result, 1000 * (perf_counter() - began)


def milliseconds(work: Callable[[], object], repeats: int = 5) -> float:
    """The best, after a warm-up."""
    times = []
    for _ in range(repeats + 1):
        began = perf_counter()
        work()
        times.append(perf_counter() - began)
    return 1000 * min(times[1:])


def odometry() -> Rows:
    scenes = {f"RGB-D {w}×{h}": demo_scene(1, (h, w)) for h, w in ((240, 320), (480, 640), (960, 1280))}
    scenes |= {f"{count} movers": room(trials.swarm(count)) for count in (0, 8, 50)}
    for name, scene in (scenes | {"stereo 1242×375": trials.drive(100)}).items():
        shots = [shot(scene, k / (10 if scene.camera.baseline else 30)) for k in range(100)]
        results, times = zip(*tracked(Odometry(scene.camera), shots), strict=True)
        yield f"{name}: median ms", float(np.median(times[10:]))
        yield f"{name}: slowest 1%, ms", float(np.percentile(times[10:], 99))
        yield f"{name}: movers found", float(np.mean([len(result.objects) for result in results[10:]]))


def methods() -> Rows:
    """`track`'s other inputs, and what else an `Odometry` does, after a short run and a longer one."""
    scene, imu = demo_scene(1), Imu(np.eye(4))
    views = [scene.render(k / 30) for k in range(300)]
    shots: list[Shot] = [{"image": v.image, "depth": v.depth, "time": k / 30} for k, v in enumerate(views)]

    def median_ms(odometry: Odometry, more: Callable[[int], Shot] = lambda _: {}) -> float:
        given = (arguments | more(k) for k, arguments in enumerate(shots[:100]))
        return float(np.median([spent for _, spent in tracked(odometry, given)]))

    rows = imu_rows(scene.paths[0], imu, np.arange(-5, 600) / 180)
    yield "Odometry(): ms", milliseconds(partial(Odometry, scene.camera))
    yield "track: median ms", median_ms(Odometry(scene.camera))
    yield "with imu=: ms", median_ms(Odometry(scene.camera, imu=imu), lambda k: {"imu": rows[6 * k :][:6]})
    yield "with ignore=: ms", median_ms(Odometry(scene.camera), lambda k: {"ignore": views[k].labels == 1})
    yield "with instances=: ms", median_ms(Odometry(scene.camera), lambda k: {"instances": views[k].labels})
    for count in (30, len(shots)):
        odometry = Odometry(scene.camera)
        for arguments in shots[:count]:
            odometry.track(**arguments)
        for name in ("poses", "submaps", "backdated", "hindsight", "internals", "describe", "refine"):
            yield f"{name}, {count} frames: ms", milliseconds(getattr(odometry, name), 1)
        with TemporaryDirectory() as folder:
            path = Path(folder) / "map.npz"
            yield f"save_map, {count} frames: ms", milliseconds(partial(odometry.save_map, path), 1)
            in_map = partial(Odometry, scene.camera, map=path)
            yield f"Odometry(map=), {count} frames: ms", milliseconds(in_map, 1)
            yield f"track in that map, {count} frames: median ms", median_ms(in_map())


def filters() -> Rows:
    """dynvo's and OpenCV's on one thread, from 640×480 to the working size."""
    view = (scene := demo_scene(1)).render(0)
    lens = Lens(replace(scene.camera, distortion=(0.2, -0.5, 0, 0)), view.image.shape, 320 * 240)
    grey = blur(small := lens.image(view.image, grey=True))

    def reduced() -> np.ndarray:
        x, y = lens.straight
        return cv2.remap(halve(to_grey(view.image)), x, y, cv2.INTER_LINEAR)

    def contrast() -> np.ndarray:
        detail = grey - cv2.blur(grey, (11, 11))
        return detail / cv2.sqrt(cv2.blur(detail * detail, (11, 11)) + 0.015**2)

    pairs: dict[str, tuple[Callable, Callable]] = {
        "reduce and undistort": (partial(lens.image, view.image, grey=True), reduced),
        "blur": (partial(blur, small), lambda: cv2.GaussianBlur(small / np.float32(255), (3, 3), 0.7)),
        "local contrast": (partial(local_contrast, grey), contrast),
    }
    before = cv2.getNumThreads()
    cv2.setNumThreads(1)
    with limited(1):
        for name, (ours, theirs) in pairs.items():
            yield f"{name}: ms", milliseconds(ours, 100)
            yield f"{name}, by OpenCV: ms", milliseconds(theirs, 100)
    cv2.setNumThreads(before)


def speeds() -> Rows:
    for count in (1, 4, 8):
        scene, errors = room(trials.swarm(count, seed=count), seed=count), []
        odometry, views = Odometry(scene.camera), [scene.render(k / 30) for k in range(60)]
        for k, view in enumerate(views):
            result = odometry.track(view.image, view.depth, time=k / 30)
            for mover in result.objects:
                if true := int(np.bincount(view.labels[result.labels == mover.id]).argmax()):
                    speed = 30 * np.linalg.norm((view.movers[true] - views[k - 1].movers[true])[:3, 3])
                    errors.append(abs(mover.speed / speed - 1))
        yield f"{count} movers: found, %", 100 * len(errors) / count / len(views)
        yield f"{count} movers: mean speed error, %", 100 * float(np.mean(errors))


def walkers() -> Rows:
    for seed in range(3):
        sequence = render_sequence("walkers", room(trials.walkers(8, seed), seed=seed), np.arange(120) / 30)
        with TemporaryDirectory() as folder:
            scores = track_sequence(sequence, Odometry(sequence.camera), folder)["scores"]
        yield f"eight walkers, seed {seed}: HOTA", scores["hota"]


def scene_flow() -> Rows:
    dis = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    with TemporaryDirectory() as folder:
        weights.save(Raft3D(PLAIN), path := Path(folder) / "full.safetensors", {})
        wide, full = SceneFlow(device="cpu"), SceneFlow(path, "cpu", iterations=12)
    for size in ((240, 320), (960, 1280), (480, 640)):
        scene = demo_scene(1, size)
        a, b = scene.render(0), scene.render(0.1)
        pair = a.image, b.image, a.depth, b.depth, scene.camera
        greys = [cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) for image in pair[:2]]
        yield f"wide, {size[1]}×{size[0]}: ms", milliseconds(partial(wide, *pair))
        yield f"DIS, {size[1]}×{size[0]}: ms", milliseconds(partial(dis.calc, *greys, None))
    yield "full, 640×480, 12 iterations: ms", milliseconds(partial(full, *pair), 2)
    full.network.twins = True
    yield "the same on the torch twins: ms", milliseconds(partial(full, *pair), 1)

    intrinsics, shape = torch.tensor([[65.0, 65, 40, 30]]), (1, 60, 80)
    points = backproject(pixel_grid(60, 80, intrinsics.device), 2 + torch.rand(shape), intrinsics)
    inputs = se3.identity(*shape), points, project(points + 0.02, intrinsics), torch.rand(*shape, 3)
    with torch.no_grad():
        for solve in (dense_se3.kernel, dense_se3.twin):
            work = partial(solve, *inputs, torch.randn(*shape, 32) / 8, intrinsics, 32, False)
            yield f"Dense-SE3 {solve.__name__}, 60×80, radius 32: ms", milliseconds(work, 3)


def long() -> Rows:
    scene = demo_scene(1, (240, 320))
    old, young = Odometry(scene.camera), Odometry(scene.camera)
    for k in range(10_000):
        result = old.track(**shot(scene, k / 30))
        if k + 1 in (1000, 10_000):
            error = (result.pose - np.linalg.inv(scene.pose(0)) @ scene.pose(result.time))[:3, 3]
            yield f"after {k + 1} frames: memory, MB", psutil.Process().memory_info().rss / 2**20
            yield f"after {k + 1} frames: error, mm", 1000 * float(np.linalg.norm(error))
    # The two take turns on the same frames, since a machine's speed drifts over minutes.
    times: dict[Odometry, list[float]] = {old: [], young: []}
    for first in range(10_000, 11_200, 20):
        shots = [shot(scene, k / 30) for k in range(first, first + 20)]
        for odometry, spent in times.items():
            spent += [taken for _, taken in tracked(odometry, shots)]
    for age, odometry in ((1000, young), (11_000, old)):
        yield f"after {age} frames: median ms", float(np.median(times[odometry][-400:]))


def drive() -> Rows:
    scene, times = trials.drive(1000), np.arange(1001) / 10
    odometry = Odometry(scene.camera)
    live = [result.pose for result, _ in tracked(odometry, (shot(scene, time) for time in times))]
    truth = np.array([scene.pose(time) for time in times])
    for name, poses in (("live", np.array(live)), ("adjusted", odometry.poses())):
        yield f"1 km, {name}: segment error, %", segment_errors(poses, truth)["segment_percent"]


def tripod() -> Rows:
    scene = demo_scene(1, path=trials.TRIPOD)
    rng = np.random.default_rng(0)
    shots = (shot(scene, k / 30) for k in range(1800))
    grainy = (
        s | {"image": cv2.add(s["image"], rng.integers(0, 6, s["image"].shape, np.uint8))} for s in shots
    )
    places = 1000 * np.array([result.pose[:3, 3] for result, _ in tracked(Odometry(scene.camera), grainy)])
    yield "drift in a minute, mm", float(np.linalg.norm(places[-300:].mean(0) - places[:300].mean(0)))
    yield "jitter, mm", float(np.linalg.norm(places.std(0)))


def main() -> None:
    quick = odometry, methods, filters, speeds, scene_flow, commands
    sections = {f.__name__: f for f in (*quick, walkers, jobs, growth, training, long, drive, tripod)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--only", nargs="+", choices=sections, default=list(sections)[: len(quick)])
    for name in parser.parse_args().only:
        for what, value in sections[name]():
            print(f"| {name} | {what} | {value:.4g} |", flush=True)


if __name__ == "__main__":
    main()
