"""Prove and time the CUDA path in one run, and write a report. It needs no network; see docs/gpu.md.

python pipelines/gpu_check.py --out out/gpu
python pipelines/gpu_check.py --device cpu --quick    # a rehearsal

The exit status is 1 if a check fails. A goal for speed or memory that is missed is only reported.
"""

import argparse
import json
import os
import runpy
import shutil
import subprocess
import sys
import traceback
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Any, Literal, NamedTuple

import cv2
import numpy as np
import torch

from dynvo import Camera, Config, DynvoError, Odometry
from dynvo.imaging.filters import invert
from dynvo.sceneflow import SceneFlow, parity, weights
from dynvo.sceneflow.architecture import LAPLACIAN, PLAIN
from dynvo.sceneflow.cuda.launches import EMBEDDING_WIDTHS
from dynvo.sceneflow.devices import choose_device
from dynvo.sceneflow.network import Raft3D
from dynvo.scenes.demo import demo_scene
from dynvo.training.batches import Batches
from dynvo.training.process_group import ProcessGroup
from dynvo.training.settings import Training
from dynvo.training.trainer import Trainer

VARIANTS = {"plain": PLAIN, "laplacian": LAPLACIAN}
SECTIONS = "kernels", "golden", "training", "demo", "benchmark", "sanitizer"


class Row(NamedTuple):
    what: str
    value: float | str
    wanted: str = ""
    verdict: Literal["", "ok", "FAILED", "met", "missed", "skipped"] = ""


def check(what: str, value: float, limit: float) -> Row:
    return Row(what, float(value), f"≤ {limit:g}", "ok" if value <= limit else "FAILED")


class Checks:
    """One method for each section."""

    def __init__(self, device: torch.device, quick: bool, golden: Path, scratch: Path) -> None:
        self.device, self.quick, self.references, self.scratch = device, quick, golden, scratch
        self.on_gpu = device.type == "cuda"

    def goal(self, what: str, value: float, most: float = np.inf, least: float = 0) -> Row:
        """The goals are for an H100 at full size."""
        if self.quick or not self.on_gpu:
            return Row(what, value)
        wanted = f"≥ {least:g}" if least else f"≤ {most:g}"
        return Row(what, value, wanted, "met" if least <= value <= most else "missed")

    def milliseconds(self, work: Callable[[], object], repeats: int = 20, warm_ups: int = 3) -> float:
        """The median. The warm-ups include the recording of graphs."""
        times = []
        for _ in range(1 if self.quick else warm_ups + repeats):
            began = perf_counter()
            work()
            if self.on_gpu:
                torch.cuda.synchronize(self.device)
            times.append(perf_counter() - began)
        return 1000 * float(np.median(times[-repeats:]))

    def checkpoint(self, variant: str) -> Path:
        """Seeded weights in the authors' layout; without the references, random ones do for timing."""
        script = self.references / "seeded_checkpoint.py"
        path = self.scratch / f"{variant}.{'pth' if script.is_file() else 'safetensors'}"
        if not path.exists() and script.is_file():
            torch.save(runpy.run_path(str(script))["seeded_state"](variant), path)
        elif not path.exists():
            weights.save(Raft3D(VARIANTS[variant]), path, {})
        return path

    def kernels(self) -> Iterator[Row]:
        """Values and gradients, on grids that fill no whole tiles; the larger is wider than the radius."""
        for height, width, radius in [(9, 19, 3)] + [(38, 45, 32)] * (not self.quick):
            for case in parity.cases(height, width, radius, EMBEDDING_WIDTHS):
                error = parity.error(case, self.device)
                yield check(f"{case.name} against its twin, {height}×{width}", error, parity.TOLERANCE)

    def golden(self) -> Iterator[Row]:
        if not (self.references / "golden_input.npz").is_file():
            yield Row("the authors' flow", f"no references in {self.references}", verdict="skipped")
            return
        given = np.load(self.references / "golden_input.npz")
        pair = [given[name] for name in ("rgb1", "rgb2", "depth1", "depth2")] + [Camera(*given["intrinsics"])]
        for variant in VARIANTS:
            truth = np.load(self.references / f"golden_{variant}.npz")["flow"][..., :2]
            load = partial(SceneFlow, self.checkpoint(variant), str(self.device), 4, 0.2)
            flow = load(torch.float32)
            with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
                recorded = flow.torch_runner.graphs.enabled
                for way in ["launched", "recorded", "replayed"] if recorded else ["launched"]:
                    error = np.abs(flow(*pair).flow2d.cpu().numpy() - truth).max()
                    yield check(f"{variant}, float32, {way}: largest flow error, px", error, 0.002)
            if self.on_gpu:
                flow = load()
                error = np.abs(flow(*pair).flow2d.cpu().numpy() - truth).mean()
                yield check(f"{variant}, {flow.torch_runner.precision}: mean flow error, px", error, 0.02)

    def training(self) -> Iterator[Row]:
        starts = {"lite": "lite"} | ({} if self.quick else {"laplacian": str(self.checkpoint("laplacian"))})
        for name, start in starts.items():
            settings = Training(start_from=start, size=(64, 96), iterations=2, steps=6, batch=2, photos=False)
            before, after = weights.load(start), weights.load(start)
            trainer = Trainer(
                after,
                settings.model_copy(update={"architecture": after.architecture}),
                ProcessGroup(self.device),
            )
            for step, batch in enumerate(Batches(trainer.settings).starting_at(0, self.device)):
                trainer.learn(batch, step)
            # A step is dropped if its gradient is not finite, and Adam does not move where it is zero.
            moved = (after.fnet.conv2.weight.cpu() - before.fnet.conv2.weight).abs().max().item()
            verdict: Literal["ok", "FAILED"] = "ok" if moved > 1e-6 else "FAILED"
            yield Row(f"{name}: change of the encoder's weights in six steps", moved, "> 1e-06", verdict)

    def demo(self) -> Iterator[Row]:
        scene = demo_scene()
        times = np.arange(6 if self.quick else 150) / 30
        # Each view holds much more than this, so they are not kept.
        images, depths, poses = zip(
            *((v.image, v.depth, v.pose) for v in map(scene.render, times)), strict=True
        )
        odometry, seconds, movers = Odometry(scene.camera, Config(device=str(self.device))), [], set[int]()
        for time, image, depth in zip(times, images, depths, strict=True):
            began = perf_counter()
            movers |= {mover.id for mover in odometry.track(image, depth=depth, time=time).objects}
            seconds.append(perf_counter() - began)
        misses = (odometry.poses() - np.linalg.inv(poses[0]) @ np.array(poses))[:, :3, 3]
        yield check("camera error without alignment, RMS metres", np.sqrt((misses**2).sum(1).mean()), 0.05)
        yield Row("movers found, of 3", len(movers))
        yield self.goal("lite at 640×480, frames a second", 1 / float(np.mean(seconds[5:])), least=200)
        about = odometry.describe()
        yield Row("kernels", ", ".join(sorted(set(about["kernels"].values()))))
        yield from (Row(f"{stage}, ms a frame", value) for stage, value in about["stage_ms"].items())

    def benchmark(self) -> Iterator[Row]:
        scene, (width, height) = demo_scene(), (96, 54) if self.quick else (960, 540)
        views = scene.render(0), scene.render(0.1)
        images = [cv2.resize(view.image, (width, height)) for view in views]
        depths = [cv2.resize(view.depth, (width, height), interpolation=cv2.INTER_NEAREST) for view in views]
        camera = scene.camera.scaled(width / views[0].depth.shape[1], height / views[0].depth.shape[0])
        for variant in ["laplacian"] if self.quick else VARIANTS:
            rows = self._time_model(variant, images, depths, camera)
            yield from (row._replace(what=f"{variant}, {height}×{width}: {row.what}") for row in rows)
        with torch.no_grad():
            for case in parity.cases(-(-height // 8), width // 8, 32, (32,)):
                work = partial(case.kernel, *parity.on_device(case.inputs, self.device))
                yield Row(f"{case.name} on two test grids of that size, ms", self.milliseconds(work))

    def _time_model(self, variant: str, images: list, depths: list, camera: Camera) -> Iterator[Row]:
        if self.on_gpu:
            torch.cuda.empty_cache()
            torch.cuda.reset_peak_memory_stats(self.device)
        flow = SceneFlow(self.checkpoint(variant), str(self.device), 2 if self.quick else 16)
        frames = [flow.prepare(image, invert(depth)) for image, depth in zip(images, depths, strict=True)]
        pair = partial(flow, images[0], images[1], depths[0], depths[1], camera)

        def network() -> None:
            flow.solve(flow.encode(frames[0]), flow.encode(frames[1]), camera)

        whole = self.milliseconds(pair)
        yield self.goal("a pair, from arrays to full-size flow, ms", whole, most=35)
        yield Row("its encoders and iterations alone, ms", self.milliseconds(network))
        if self.on_gpu:
            yield self.goal("peak memory, GB", torch.cuda.max_memory_allocated(self.device) / 1e9, most=0.8)
            yield Row("peak memory with torch's cache, GB", torch.cuda.max_memory_reserved(self.device) / 1e9)
            flow.torch_runner.graphs.enabled = False
            yield Row("a pair without graphs, ms", self.milliseconds(pair))
            torch.cuda.set_sync_debug_mode("error")
            try:
                network()
            finally:
                torch.cuda.set_sync_debug_mode("default")
            yield Row("the host waits for the device", "never", "never", "ok")
        flow.network.twins = True
        twins = self.milliseconds(pair, repeats=2, warm_ups=1)
        yield Row("a pair on the torch twins, ms", twins)
        yield self.goal("speed over the twins'", twins / whole, least=4)

    def sanitizer(self) -> Iterator[Row]:
        program = shutil.which("compute-sanitizer")
        if not (program and self.on_gpu):
            yield Row("compute-sanitizer", "needs a GPU, and the tool on the PATH", verdict="skipped")
            return
        again = [sys.executable, __file__, f"--device={self.device}", "--quick", "--only=kernels"]
        for tool in ("memcheck", "racecheck"):
            done = subprocess.run(
                [program, "--tool", tool, "--error-exitcode", "1", *again, f"--out={self.scratch}"],
                env=os.environ
                | {"PYTORCH_NO_CUDA_MEMORY_CACHING": "1"},  # so that each tensor has its own bounds
                capture_output=True,
                text=True,
                timeout=120,
            )
            said = [line.strip("= ") for line in done.stdout.splitlines() if line.startswith("=====")]
            if done.returncode:
                print(done.stdout, done.stderr, file=sys.stderr)
            yield Row(
                tool, said[-1] if said else "no summary", "clean", "FAILED" if done.returncode else "ok"
            )


def rows_of(checks: Checks, section: str) -> Iterator[Row]:
    """A section that breaks does not stop the others, since time on a GPU is short."""
    try:
        yield from getattr(checks, section)()
    except Exception as error:
        traceback.print_exc()
        yield Row("stopped by an error", f"{type(error).__name__}: {error}".splitlines()[0], verdict="FAILED")


def line(section: str, row: Row) -> str:
    value = row.value if isinstance(row.value, str) else f"{row.value:.4g}"
    return f"| {section} | {row.what} | {value} | {row.wanted} | {row.verdict} |"


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--quick", action="store_true", help="small sizes, and times that mean nothing")
    parser.add_argument("--out", type=Path, default=Path("out/gpu"), help="for report.md and report.json")
    references = Path(__file__).resolve().parents[2] / "shared" / "raft3d"
    parser.add_argument("--golden", type=Path, default=references, help="the authors' reference outputs")
    parser.add_argument("--only", nargs="+", choices=SECTIONS, default=SECTIONS)
    args = parser.parse_args(arguments)
    try:
        device = torch.device(choose_device(args.device).name)
        args.out.mkdir(parents=True, exist_ok=True)
    except (DynvoError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2

    name = torch.cuda.get_device_name(device) if device.type == "cuda" else "the CPU"
    title = f"# dynvo on {name}, torch {torch.__version__}{', quick' * args.quick}"
    lines = [title, "", "| section | what | measured | wanted | verdict |", "|---|---|---|---|---|"]
    print(*lines, sep="\n")
    rows: list[dict[str, Any]] = []
    with TemporaryDirectory() as scratch:
        checks = Checks(device, args.quick, args.golden, Path(scratch))
        for section in args.only:
            for row in rows_of(checks, section):
                rows.append({"section": section} | row._asdict())
                lines.append(line(section, row))
                print(lines[-1], flush=True)
                # After every row, so that a run that is cut short still leaves its report.
                report = {"device": name, "torch": torch.__version__, "quick": args.quick, "rows": rows}
                (args.out / "report.json").write_text(json.dumps(report, indent=1) + "\n")
                (args.out / "report.md").write_text("\n".join(lines) + "\n", encoding="utf-8")
    return int(any(row["verdict"] == "FAILED" for row in rows))


if __name__ == "__main__":
    sys.exit(main())
