"""Training as users run it: stopped and resumed, on two processes, and with bad input."""

import json
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import safetensors.torch
import torch
import yaml
from benchmarks import flyingthings_folder, kitti_folder
from torch.utils.data import default_collate

from dynvo.errors import ConfigError, DynvoError, OutputError, WeightsError
from dynvo.sceneflow import weights
from dynvo.sceneflow.architecture import LAPLACIAN, PLAIN
from dynvo.training import train
from dynvo.training.batches import Batches
from dynvo.training.optimisers import orthogonalised
from dynvo.training.process_group import ProcessGroup
from dynvo.training.settings import Training
from dynvo.training.start import first_network
from dynvo.training.trainer import Objective, Trainer, learning_rate
from dynvo.yaml_files import read_yaml

TINY = {"official": False, "stages": [[8, 1], [8, 1]], "levels": 2, "radius": 3, "embedding": 4}
TINY |= dict.fromkeys(["features", "hidden", "correlation_width", "motion_width", "head_width"], 16)
SHORT = {"architecture": TINY, "size": [40, 64], "iterations": 2, "batch": 2, "steps": 4, "device": "cpu"}
COMMAND = ["-m", "dynvo", "train"]
ENVIRONMENT = os.environ | {"OMP_NUM_THREADS": "1"}
CPU = ProcessGroup(torch.device("cpu"))


@pytest.fixture
def config(tmp_path):
    def write(name="config", **settings):
        path = tmp_path / f"{name}.yaml"
        path.write_text(yaml.safe_dump(SHORT | settings))
        return path

    return write


@pytest.fixture
def things(tmp_path):
    flyingthings_folder(tmp_path / "things")
    return {"data": "flyingthings3d", "folder": str(tmp_path / "things")}


def state(folder):
    return safetensors.torch.load_file(folder / "checkpoint.safetensors")


def curve(folder):
    return [json.loads(line) for line in (folder / "curve.jsonl").read_text().splitlines()]


@pytest.mark.slow
@pytest.mark.parametrize("more", [{}, {"optimiser": "muon", "reuse": 2}])
def test_a_time_budget_stops_a_run_that_then_goes_on_exactly(config, tmp_path, more):
    loss = {"pixels_per_cell": 4, "embedding": 1, "matching": 1}
    path = config(steps=3, warm_starts=0.5, loss=loss, **more)
    train(path, tmp_path / "whole")
    for _ in range(4):  # once more than there are steps
        result = train(path, tmp_path / "parts", minutes=0)
    assert [row["step"] for row in curve(tmp_path / "parts")] == [1, 2, 3]
    torch.testing.assert_close(state(tmp_path / "parts"), state(tmp_path / "whole"), rtol=0, atol=0)
    assert weights.load(result).architecture.hidden == 16
    assert (tmp_path / "parts/curve.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.slow
def test_a_run_survives_a_request_to_stop_and_a_kill(config, things, tmp_path):
    path, out = config(steps=12, save_every=3, workers=1, **things), tmp_path / "broken"
    command, steps = [sys.executable, *COMMAND, path, "--out", out], []
    for number, status in ((signal.SIGTERM, 130), (signal.SIGKILL, -signal.SIGKILL)):
        with subprocess.Popen(
            command, stdout=subprocess.PIPE, env=ENVIRONMENT, start_new_session=True
        ) as run:
            run.stdout.readline()
            os.killpg(run.pid, number)  # its worker too, as a job scheduler does
            assert run.wait(120) == status
        steps.append(weights.read_tensors(out / "checkpoint.safetensors")[1]["step"])
    assert 3 <= steps[0] < steps[1] < 12
    # What a kill in the midst of saving leaves: half a checkpoint, and a row from after the last whole one.
    (out / "checkpoint.safetensors.partial").write_bytes(b"half")
    with (out / "curve.jsonl").open("a") as table:
        print(json.dumps({"step": steps[1] + 1, "loss": 0}), file=table)

    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # as in the runs above: sums depend on it
    try:
        for folder in (out, tmp_path / "whole"):
            train(path, folder, workers=0)
    finally:
        torch.set_num_threads(threads)
    torch.testing.assert_close(state(out), state(tmp_path / "whole"), rtol=0, atol=0)
    assert [row["step"] for row in curve(out)] == sorted({3, 6, 9, 12, steps[0]})
    assert curve(out)[-1] == curve(tmp_path / "whole")[-1]


@pytest.mark.slow
def test_a_failed_write_keeps_the_last_checkpoint(config, things, tmp_path, monkeypatch):
    path, out = config(**things), tmp_path / "out"
    train(path, out, minutes=0)
    before = {file.name: file.read_bytes() for file in out.glob("*.safetensors*")}

    def full_disk(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OutputError, match="safetensors: No space left"):
        train(path, out)
    assert {file.name: file.read_bytes() for file in out.glob("*.safetensors*")} == before


@pytest.mark.slow
def test_two_processes_make_the_steps_of_one_with_both_their_pairs(config, things, tmp_path):
    path = config(batch=4, steps=2, precision="float32", loss={"pixels_per_cell": 8}, **things)
    train(path, tmp_path / "one")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    torchrun += ["--master-addr=127.0.0.1", f"--master-port={port}"]
    loopback = ENVIRONMENT | {"GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0"}
    command = [*torchrun, *COMMAND, path, "--out", tmp_path / "two"]
    done = subprocess.run(command, env=loopback, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count('"step": 2') == 1  # the leader's
    one, two = state(tmp_path / "one"), state(tmp_path / "two")

    def flat(tensors, moments):
        names = [name for name in one if name.endswith("exp_avg" if moments else ("weight", "bias"))]
        return torch.cat([tensors[name].flatten() for name in names])

    start = flat(first_network(read_yaml(path, Training, "training")).state_dict(), False)
    assert (flat(one, True) - flat(two, True)).norm() < 1e-3 * flat(one, True).norm()
    assert (flat(one, False) - flat(two, False)).norm() < 0.01 * (flat(one, False) - start).norm()
    assert curve(tmp_path / "two")[0]["loss"] == pytest.approx(curve(tmp_path / "one")[0]["loss"], rel=1e-4)


@pytest.mark.slow
def test_mixed_precision_is_near_float32_and_keeps_float32_weights(config, things, tmp_path):
    for precision in ("float32", "bfloat16"):
        train(config(steps=1, precision=precision, **things), tmp_path / precision)
    exact, mixed = (curve(tmp_path / name)[0]["loss"] for name in ("float32", "bfloat16"))
    assert exact != mixed and mixed == pytest.approx(exact, rel=0.05)
    assert {tensor.dtype for tensor in state(tmp_path / "bfloat16").values()} == {torch.float32}


@pytest.mark.slow
def test_the_full_model_overfits_one_pair_through_both_layers(things):
    options = things | {"size": (48, 64), "batch": 1, "iterations": 2, "steps": 30, "schedule": "plateau"}
    # With the flow's loss alone, all that the heads learn comes through Dense-SE3.
    options |= {"rate": 3e-4, "loss": {"flow": 0.5, "revision": 0, "inverse_depth": 0}}
    settings = read_yaml("flyingthings3d_laplacian", Training, "training", **options)
    settings = settings.model_copy(update={"context_from": None})
    trainer = Trainer(first_network(settings), settings, CPU)
    batch = default_collate([Batches(settings).sample(1)])
    first, *_, last = (trainer.learn(batch, step) for step in range(settings.steps))
    assert last["loss"] < first["loss"] / 3 and last["error_px"] < first["error_px"] / 2, (first, last)
    update = trainer.network.update_block
    for module in (update.ae_wts, update.ae, update.weight, update.delta, trainer.network.cnet.conv1):
        assert all(parameter.grad.abs().max() > 0 for parameter in module.parameters())


@pytest.mark.slow
def test_fine_tuning_starts_from_the_given_weights_and_improves_on_its_data(tmp_path):
    kitti_folder(tmp_path)
    options = {
        "folder": str(tmp_path),
        "disparities": str(tmp_path / "stereo"),
        "workers": 0,
        "device": "cpu",
    }
    options |= {"size": (48, 96), "steps": 12, "batch": 1, "augmentation": {"zoomed": 0}}
    shipped = weights.load("lite")
    shipped.update_block.delta[2].bias.data[:2] += 0.6  # a fault for it to unlearn
    weights.save(shipped, tmp_path / "start.safetensors", {})
    options["start_from"] = str(tmp_path / "start.safetensors")
    train("lite_kitti", tmp_path / "out", minutes=0, **options)
    tuned = weights.load(train("lite_kitti", tmp_path / "out", **options))
    torch.testing.assert_close(tuned.state_dict(), shipped.state_dict(), rtol=0, atol=0.002)
    settings = read_yaml("lite_kitti", Training, "training", architecture=shipped.architecture, **options)
    batch = default_collate([Batches(settings).sample(number) for number in range(20, 24)])
    settings = settings.model_copy(update={"loss": settings.loss.model_copy(update={"pixels_per_cell": 64})})
    before, after = (Objective(network, settings)(batch)[0].item() for network in (shipped, tuned))
    assert after < 0.95 * before


@pytest.mark.slow
def test_the_context_encoder_starts_from_imagenet():
    hub = pytest.importorskip("huggingface_hub", reason="needs the train extra")
    try:
        path = hub.hf_hub_download("timm/resnet50.a1_in1k", "model.safetensors")
    except Exception as error:
        pytest.skip(f"timm/resnet50.a1_in1k cannot be downloaded here: {type(error).__name__}")
    from skimage import data

    context, stored = first_network(Training()).cnet, safetensors.torch.load_file(path)
    # With the stored classifier on top, the trunk must see a cat: ImageNet's classes 281 to 285.
    image = torch.from_numpy(data.cat()).permute(2, 0, 1)[None, :, :, 75:375] / 255
    image = (image - torch.tensor([[[0.485]], [[0.456]], [[0.406]]])) / 0.226
    trunk = []
    context.layer4.register_forward_hook(lambda module, inputs, output: trunk.append(output))
    with torch.no_grad():
        context(image)
    assert 281 <= (stored["fc.weight"] @ trunk[0].mean((0, 2, 3)) + stored["fc.bias"]).argmax() <= 285


def test_one_cycle_is_torchs():
    settings = Training(schedule="one_cycle", steps=5000)
    optimiser = torch.optim.Adam([torch.zeros(1, requires_grad=True)])
    cycle = torch.optim.lr_scheduler.OneCycleLR(optimiser, 2e-4, 5000, pct_start=0.001, cycle_momentum=False)
    for step in range(5000):
        assert learning_rate(settings, step) == pytest.approx(cycle.get_last_lr()[0], rel=1e-6)
        optimiser.step()
        cycle.step()


def test_the_presets_describe_the_papers_networks():
    plain, laplacian, kitti = (
        read_yaml(name, Training, "training", folder="data")
        for name in ("flyingthings3d", "flyingthings3d_laplacian", "kitti")
    )
    assert (plain.architecture, laplacian.architecture) == (PLAIN, LAPLACIAN)
    assert (plain.steps, plain.batch, plain.size, plain.rate) == (200_000, 4, (368, 768), 2e-4)
    assert plain.model_dump(exclude={"architecture"}) == laplacian.model_dump(exclude={"architecture"})
    assert (kitti.steps, Path(kitti.start_from).parent.name) == (50_000, "flyingthings3d_laplacian")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"step": 5}, "step: no such setting"),
        ({"size": [8, 64]}, "size.0: Input should be greater than or equal to 32"),
        ({"format": 2}, "format: Input should be 1"),
        ({"architecture": {"stages": [[8, 1]]}}, "stages must list 3"),
        ({"data": "kitti"}, "config.yaml: kitti needs its folder"),
        ({"folder": "."}, "a folder needs `data"),
        ({"data": "kitti", "folder": "nowhere"}, "nowhere: no such folder"),
        ({"data": "kitti", "folder": "."}, "is not KITTI 2015"),
        ({"data": "flyingthings3d", "folder": "kitti"}, "kitti: is not FlyingThings3D"),
        ({"data": "kitti", "folder": "kitti", "disparities": "."}, "000000_10.png: no such file"),
        ({"data": "kitti", "folder": "kitti", "warm_starts": 1}, "has no true rigid motions"),
        ({"start_from": "absent.pth"}, "absent.pth: no such file"),
        ({"device": "tpu"}, "device 'tpu' is unknown"),
    ],
)
def test_bad_settings_and_folders_get_one_line(config, tmp_path, monkeypatch, settings, message):
    monkeypatch.chdir(tmp_path)
    kitti_folder(tmp_path / "kitti")
    with pytest.raises(DynvoError) as raised:
        train(config(**settings), "out")
    assert message in str(raised.value) and "\n" not in str(raised.value)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "holds no settings"),
        ("steps 5", "holds no settings"),
        ("steps: 5\nrate: 1\nsteps: 6", "line 3: not YAML: steps is set twice"),
        ("loss:\n\tflow: 1", "line 2: .* use plain spaces"),
        ("steps:\xa05\nrate: 1", "no-break spaces"),
        ("steps:", "steps: .* but it is empty"),
        ("rate: 0,001", "rate: .* but it is '0,001'"),
        ("folder: 2024-13-45", "not YAML: month"),
    ],
)
def test_a_config_that_could_be_misread_is_refused(tmp_path, text, message):
    (tmp_path / "my.yaml").write_text(text, "utf-8")
    with pytest.raises(ConfigError, match=message):
        read_yaml(tmp_path / "my.yaml", Training, "training")


def test_a_config_from_windows_is_read(tmp_path):
    for encoding in ("utf-8-sig", "utf-16"):
        (tmp_path / "my.yaml").write_text("rate: 1e-3\r\nsteps: 2_000\r\n", encoding)
        assert read_yaml(tmp_path / "my.yaml", Training, "training") == Training(rate=0.001, steps=2000)


def test_a_damaged_file_gets_one_line_even_from_a_worker(config, things, tmp_path):
    for file in (tmp_path / "things/disparity").rglob("*.pfm"):
        file.write_bytes(b"Pf")
    with pytest.raises(DynvoError, match=r"^\S+\.pfm: damaged[^\n]*$"):
        train(config(workers=1, **things), tmp_path / "out")


@pytest.mark.slow
def test_a_program_that_still_holds_its_workers_can_exit(config):
    program = f"""
from dynvo.training import batches, loop
batches.GRACE = 0.1
stream = batches.Batches(loop.read_yaml({str(config(workers=1))!r}, loop.Training, "training")).starting_at(0)
next(stream)
"""
    assert subprocess.run([sys.executable, "-c", program], timeout=60, check=False).returncode == 0


@pytest.mark.slow
def test_other_runs_files_are_left_alone(config, things, tmp_path):
    out = tmp_path / "out"
    result = train(config(**things), out, minutes=0)
    with pytest.raises(ConfigError, match="another `rate`"):
        train(config(rate=0.1, **things), out)
    with pytest.raises(ConfigError, match="has another architecture"):
        train(config(architecture=TINY | {"hidden": 8}, start_from=str(result)), tmp_path / "new")
    with pytest.raises(WeightsError, match="not a ResNet-50: it lacks"):
        train(config(architecture={}, context_from=str(result)), tmp_path / "new")
    (out / "checkpoint.safetensors").write_bytes(result.read_bytes())
    with pytest.raises(WeightsError, match="holds weights alone"):
        train(config(**things), out)
    (out / "checkpoint.safetensors").unlink()
    with pytest.raises(OutputError, match="no checkpoint to go on from"):
        train(config(**things), out)


@pytest.mark.slow
def test_a_run_that_diverges_says_so(config, things, tmp_path):
    with pytest.raises(ConfigError, match="no finite gradient"):
        train(config(rate=1e30, steps=50, batch=1, **things), tmp_path / "out")


def test_a_batch_must_split_evenly():
    with pytest.raises(ConfigError, match="4 cannot be split over 3"):
        Batches(Training(), 0, 3)


@pytest.mark.parametrize("shape", [(16, 72), (48, 20)])
def test_muons_update_keeps_the_gradients_directions_and_evens_their_sizes(shape):
    torch.manual_seed(0)
    gradient = torch.randn(shape) * torch.logspace(0, -1, shape[0])[:, None]
    left, _, right = torch.linalg.svd(gradient, full_matrices=False)
    seen = left.T @ orthogonalised(gradient).float() @ right.T
    assert (seen - seen.diag().diag()).abs().max() < 0.1  # of rounding, in bfloat16
    assert 0.6 < seen.diag().min() < seen.diag().max() < 1.25


def test_a_reused_pair_comes_again_after_the_lag(config, things, monkeypatch):
    monkeypatch.setattr("dynvo.training.batches.LAG", 2)
    batches = Batches(read_yaml(config(steps=5, reuse=2, **things), Training, "training"))
    images = [batch.first.grey for batch in batches.starting_at(0)]
    assert all(torch.equal(images[step][1], images[step - 2][0]) for step in (2, 3, 4))
    assert len({image[0].numpy().tobytes() for image in images}) == 5


@pytest.mark.parametrize("optimiser", ["adamw", "muon"])
def test_a_pruned_channel_stays_pruned(config, things, optimiser):
    settings = read_yaml(config(steps=2, optimiser=optimiser, **things), Training, "training")
    network = first_network(settings)
    network.update_block.corr_enc[2].weight.data[:, 8:] = 0
    before, trainer = network.update_block.corr_enc[2].weight.clone(), Trainer(network, settings, CPU)
    for step, batch in enumerate(Batches(settings).starting_at(0)):
        trainer.learn(batch, step)
    changed = (network.update_block.corr_enc[2].weight != before).any((0, 2, 3))
    assert changed[:8].any() and not changed[8:].any()
