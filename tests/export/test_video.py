from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from recordings import ScriptedOdometry, blank_sequence, live_result

from dynvo.errors import InputError, OutputError
from dynvo.export import export
from dynvo.pipeline import track_sequence
from dynvo.results.colours import colour_of

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(("name", "codec"), [("a b:c.mp4", "h264"), ("a.webm", "vp9")])
def test_a_video_has_every_frame_at_its_time_with_the_mover_in_both_halves(room, tmp_path, name, codec):
    av = pytest.importorskip("av")
    for overwrite in (False, True):
        export(room.folder, "video", tmp_path / name, room.sequence, overwrite=overwrite)
    with av.open(tmp_path / name) as video:
        assert (video.streams.video[0].codec.name, video.streams.video[0].format.name) == (codec, "yuv420p")
        frames = list(video.decode())
    assert [frame.time for frame in frames] == pytest.approx(0.15 * np.arange(30), abs=1e-3)
    picture, view = frames[15].to_ndarray(format="rgb24").astype(float), room.views[15]
    walker = (view.labels == 1) & (np.arange(120) < 85)[:, None]
    tinted = (view.image[walker].mean(0) + colour_of(1)) / 2
    assert picture[:, :160][walker].mean(0) == pytest.approx(tinted, abs=25)
    rows, _ = np.nonzero(np.abs(picture[:, 160:] - colour_of(1)).max(2) < 60)
    camera_rows, _ = np.nonzero(picture[:90, 160:].min(2) > 200)
    assert len(rows) > 10 and rows.mean() < camera_rows.mean()  # ahead of the camera is up


def test_a_run_that_was_lost_throughout_has_a_video_but_no_reconstruction(tmp_path):
    class Lost(ScriptedOdometry):
        def result(self, k, time, shape):
            return replace(live_result(k, time), status="lost", reason="dark", objects=[])

    track_sequence(sequence := blank_sequence(3), Lost(), tmp_path)
    assert export(tmp_path, "video", tmp_path / "a.gif", sequence) == {"exported_frames": 3}
    with pytest.raises(InputError, match="no frame has both a measured pose and a clear view"):
        export(tmp_path, "open3d", tmp_path / "scan", sequence)


def test_a_gif_loops_and_other_names_are_refused(room, tmp_path):
    export(room.folder, "video", tmp_path / "a.gif", room.sequence)
    with Image.open(tmp_path / "a.gif") as gif:
        assert (gif.n_frames, gif.info["duration"], gif.info["loop"]) == (30, 150, 0)
    with pytest.raises(OutputError, match="earlier export; give --overwrite"):
        export(room.folder, "video", tmp_path / "a.gif", room.sequence)
    with pytest.raises(InputError, match=r"ends in \.mp4"):
        export(room.folder, "video", tmp_path / "a.avi", room.sequence)
