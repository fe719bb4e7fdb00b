"""From a recording to a sequence: settles its calibration, and checks that against its images."""

from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import replace
from itertools import islice

import numpy as np

from dynvo.datasets import rectification
from dynvo.datasets.calibration.readings import Reading, as_other, other_model, other_poses
from dynvo.datasets.calibration.rig import Optics, Rig, Size
from dynvo.datasets.depth_check import is_misregistered
from dynvo.datasets.frames import Frame, Stream, Unread
from dynvo.datasets.recording import Given, Recording
from dynvo.datasets.sequence import Sequence, readable
from dynvo.datasets.stereo_check import MAX_LAG, StereoCheck, in_step, require_known_model
from dynvo.errors import InputError
from dynvo.imaging.checks import size_of

SAMPLED_RUNS = 4
SAMPLED_STREAM = 80  # frames: a bag or a video is read in order, so only its start is sampled
BASELINES = 0.001, 2.0  # metres; outside these, another unit is far likelier
MAX_GIVEN_BASELINE = 10.0
MAX_OFF_CENTRE = 0.1  # of the image's side, for the principal point


def calibrated(source: str, recording: Recording, given: Given) -> Sequence:
    if (given.depth_scale if recording.stereo else given.baseline) is not None:
        kind, option = (
            ("stereo pairs", "--depth-scale") if recording.stereo else ("depth images", "--baseline")
        )
        raise InputError(f"{source}: holds {kind}, so {option} does not apply")
    readings = _readings(source, recording, given)
    if recording.live and not recording.stereo and (size := readings[0].rig.left.size):
        reading = readings[0]  # the camera need not be started
    else:
        recording, reading, size = _checked(source, recording, readings)
    rig = reading.rig
    notes = [*recording.notes, *filter(None, [reading.note]), *_notes(rig, size)]
    sequence = Sequence(
        recording.name, rig.camera, recording.entries, recording.truth, recording.absent, rig.left.size, notes
    )
    sequence.live, sequence.calibration = recording.live, rig.source
    if rectification.is_needed(rig):
        sequence.rectifier = rectification.Rectifier(rig, size)
        sequence.camera, sequence.size = sequence.rectifier.camera, size
    else:
        sequence.camera = replace(rig.camera, distortion=rig.left.distortion[:5].tolist())
    return _with_imu(sequence, recording, rig)


def _checked(source: str, recording: Recording, readings: list[Reading]) -> tuple[Recording, Reading, Size]:
    """The recording with its pairs in step, the reading that its images show, and their size."""
    with closing(readable(recording.name, recording.entries, [])) as frames:
        first = next(frames)
    size = first.image.shape[1], first.image.shape[0]
    readings = _fitting(readings, first, size)
    if (expected := readings[0].rig.left.size or size) != size:  # the sequence refuses its frames
        return recording, readings[0], expected
    if not recording.stereo:
        require_known_model(readings[0].rig)
        _require_registered(source, recording, first)
        return recording, readings[0], size
    reading, lag = StereoCheck(source, _sampled_runs(recording), first.image.shape).choose(readings)
    if lag:
        entries = recording.shifted(lag) if recording.shifted else in_step(recording.entries, lag)
        note = (
            f"the right images are {abs(lag)} {'frames' if abs(lag) > 1 else 'frame'} out of step "
            f"({'behind' if lag > 0 else 'ahead of'} the left); they were paired by what they show"
        )
        recording = replace(recording, entries=entries, notes=[*recording.notes, note])
    return recording, reading, size


def _readings(source: str, recording: Recording, given: Given) -> list[Reading]:
    """What the calibration may mean, the plainest first."""
    rigs = given.calibration or recording.rigs
    if given.intrinsics:  # a lens model belongs to the intrinsics that it was fitted with
        left = Optics.of(given.intrinsics, given.distortion)
        options = "--intrinsics and --distortion" if given.distortion else "--intrinsics"
        rigs = [_with_only(rigs[0], options, left) if rigs else Rig(options, left)]
    elif not rigs:
        raise InputError(f"{source}: no calibration is known for it; give --intrinsics or --calibration")
    elif given.distortion:
        if recording.stereo and rectification.is_needed(rigs[0]):
            raise InputError(
                f"{rigs[0].source}: has its own lens model; --distortion needs --intrinsics with it"
            )
        left = replace(rigs[0].left, model="radtan", distortion=np.array(given.distortion), other=None)
        rigs = [_with_only(rigs[0], f"{rigs[0].source} and --distortion", left)]
    if not recording.stereo:
        rigs = [replace(rig, right=None) for rig in rigs]
    readings = [each for rig in rigs for each in (Reading(rig), as_other(rig), other_model(rig)) if each]
    if not recording.stereo:
        return readings
    _require_baseline(source, readings[0].rig, given)
    if given.baseline:
        readings = [Reading(rig.with_baseline(given.baseline), note) for rig, note in readings]
    readings = [reading for reading in readings if reading.rig.baseline]
    return readings + [
        Reading(other.rig, note).noting(other.note) for rig, note in readings for other in other_poses(rig)
    ]


def _with_only(rig: Rig, source: str, optics: Optics) -> Rig:
    """This camera in place of the rig's own, at the rig's baseline."""
    return Rig(source, optics).with_baseline(rig.baseline) if rig.baseline else Rig(source, optics)


def _require_baseline(source: str, rig: Rig, given: Given) -> None:
    if not rig.baseline and rig.left.is_distorted and not given.distortion:
        raise InputError(f"{rig.source}: to rectify the pair, it must also say where the right camera is")
    if given.baseline and given.baseline > MAX_GIVEN_BASELINE:
        raise InputError(
            f"a baseline of {given.baseline:g} seems not to be in metres: "
            f"if it is in millimetres, give --baseline {given.baseline / 1000:g}"
        )
    if not given.baseline and not rig.baseline:
        raise InputError(f"{source}: the stereo baseline is not known; give --baseline in metres")
    if not given.baseline and rig.baseline and not BASELINES[0] <= rig.baseline <= BASELINES[1]:
        raise InputError(
            f"{rig.source}: its baseline of {rig.baseline:g} seems not to be in metres; give --baseline"
        )


def _fitting(readings: list[Reading], first: Frame, size: Size) -> list[Reading]:
    """Those for images of this size, with the ones for this kind of image first."""
    sizes = list(dict.fromkeys(reading.rig.left.size for reading in readings))
    fitting = [reading for reading in readings if reading.rig.left.size in (None, size)]
    if not fitting and len(sizes) > 1:
        listed = ", ".join(f"{each[0]}×{each[1]}" for each in sizes if each)
        raise InputError(f"{first.source}: is {size_of(first.image)}, but the calibration is for {listed}")
    is_colour = first.image.ndim == 3 and bool((first.image[..., 0] != first.image[..., 2]).any())
    return sorted(fitting or readings, key=lambda reading: reading.rig.is_colour == (not is_colour))


def _sampled_runs(recording: Recording) -> list[list[Unread]]:
    """A few runs of consecutive frames, spread over the recording. A live camera gives single frames."""
    entries, length = recording.entries, 1 if recording.live else 2 * MAX_LAG + 1
    count = len(entries)
    if isinstance(entries, Stream):
        count = min(count or SAMPLED_STREAM, SAMPLED_RUNS**2 if recording.live else SAMPLED_STREAM)
    starts = np.unique(np.linspace(0, max(count - length, 0), SAMPLED_RUNS).astype(int)).tolist()
    if not isinstance(entries, Stream):
        return [list(entries[start : start + length]) for start in starts]
    runs: dict[int, list[Unread]] = {start: [] for start in starts}
    with suppress(InputError):  # it is reported when tracking gets there
        for index, entry in enumerate(islice(entries, count)):
            for start in (start for start in starts if start <= index < start + length):
                runs[start].append(entry)
    return [run for run in runs.values() if run]


def _require_registered(source: str, recording: Recording, first: Frame) -> None:
    """Depth at another size is often still that of another camera."""
    if first.depth is None or first.depth.shape == first.image.shape[:2]:
        return
    frames = []
    for run in _sampled_runs(recording):
        with suppress(InputError):
            frames += [run[0].read(), run[-1].read()]
    if is_misregistered(frame for frame in frames if frame.image.shape == first.image.shape):
        raise InputError(
            f"{source}: the depth ({size_of(first.depth)}) is not registered to the image "
            f"({size_of(first.image)}): their edges do not meet; export it aligned to the colour camera"
        )


def _notes(rig: Rig, size: Size) -> Iterator[str]:
    if turns := rectification.quarter_turns(rig):
        side = ("below", "to the left of", "above")[turns - 1]
        yield f"the second camera is {side} the first, so the images are tracked turned by {90 * turns}°"
    if rig.baseline and rig.baseline > BASELINES[1]:
        yield f"the baseline of {rig.baseline:g} is taken as metres"
    centre = rig.left.matrix[:2, 2] + 0.5
    if not rig.left.size and (abs(centre / size - 0.5) > MAX_OFF_CENTRE).any():
        yield (
            f"the intrinsics seem to be for images of about {2 * centre[0]:.0f}×{2 * centre[1]:.0f}, not "
            f"{size[0]}×{size[1]}: unless these are cropped, scale the intrinsics with them"
        )


def _with_imu(sequence: Sequence, recording: Recording, rig: Rig) -> Sequence:
    """A calibration that the user gave may lack the IMU's pose. The recording's own is then used."""
    if not (rows := recording.imu_rows):
        return sequence
    rig = next((each for each in (rig, *recording.rigs) if each.imu), rig)
    if not (imu := rig.imu or recording.imu):
        sequence.notes.append(
            "the IMU is not used, since its pose is not known; give Kalibr's camchain-imucam file"
        )
        return sequence
    if sequence.rectifier:
        imu = replace(imu, T_camera_imu=sequence.rectifier.T_rectified_camera @ imu.T_camera_imu)
    offset = np.array([rig.imu_clock_offset, 0, 0, 0, 0, 0, 0])
    return replace(sequence, imu=imu, imu_rows=lambda: (block - offset for block in rows()))
