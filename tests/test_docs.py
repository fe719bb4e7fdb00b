"""The manual's examples run as they are written."""

import ast
import re
import shlex
from pathlib import Path

import numpy as np
import pytest
import typer.main
from benchmarks import true_motion
from recordings import save

from dynvo import Camera, Config, Odometry
from dynvo.cli import app
from dynvo.datasets import Frame
from dynvo.result import Result
from dynvo.results import Results
from dynvo.sceneflow import Motion
from dynvo.scenes import demo_scene

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(language):
    found = [(page, re.findall(f"```{language}\n(.*?)```", page.read_text("utf-8"), re.S)) for page in PAGES]
    return [
        pytest.param(text, id=f"{page.stem}-{n}") for page, texts in found for n, text in enumerate(texts)
    ]


SCENE = demo_scene()
SCENE.camera = Camera(615, 615, 320, 240)


@pytest.fixture(scope="module")
def views():
    return [SCENE.render(k / 30) for k in range(4)]


@pytest.fixture(scope="module")
def home(tmp_path_factory, views):
    """A folder with what the examples take for granted."""
    folder = tmp_path_factory.mktemp("home")
    for k, view in enumerate(views):
        save(folder / f"kitchen/color/{k}.png", view.image)
        save(folder / f"kitchen/depth/{k}.png", (1000 * view.depth).astype(np.uint16))
    app(["demo", "--frames=3", "--no-view", f"--out={folder}/out/demo"], standalone_mode=False)
    return folder


def check_value(value, views):
    """Holds what an example has computed to the scene's truth, where it is of a kind that has one."""
    poses = np.linalg.inv(views[0].pose) @ [view.pose for view in views]
    if isinstance(value, Odometry) and len(value.poses()) == len(views):
        np.testing.assert_allclose(value.poses(), poses, atol=0.005)
    elif isinstance(value, Result):
        assert value.status == "ok"
    elif isinstance(value, Motion):
        assert np.median(np.abs(value.flow2d.numpy() - true_motion(SCENE.camera, *views[1:3])[2])) < 0.3
    elif isinstance(value, Results):
        assert len(value.poses) == value.summary["frames"] > 0
    elif isinstance(value, Frame) and value.depth is not None:
        assert min(np.abs(value.depth - view.depth).max() for view in views) < 0.002


def run_example(source, views):
    tree = ast.parse(source)
    imported = {(n.asname or n.name).partition(".")[0] for n in ast.walk(tree) if isinstance(n, ast.alias)}
    used = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
    assert imported <= used, "an example must use what it imports"
    assert any(isinstance(node, ast.Call) for node in ast.walk(tree)), "an example must call something"
    names = {f"{kind}{k}": getattr(views[k], kind) for kind in ("image", "depth") for k in (1, 2)}
    exec(source, names)
    for value in names.values():
        check_value(value, views)


@pytest.mark.slow
@pytest.mark.parametrize("source", examples("python"))
def test_python(source, home, views, monkeypatch):
    monkeypatch.chdir(home)
    run_example(source, views)


@pytest.mark.slow
@pytest.mark.parametrize(
    "source",
    [
        "from dynvo import Odometry",
        "import dynvo\nfrom dynvo.sceneflow import SceneFlow\n"
        "motion = SceneFlow()(image2, image1, depth2, depth1, dynvo.Camera(615, 615, 320, 240))",
    ],
    ids=["only an import", "frames in the wrong order"],
)
def test_an_empty_or_wrong_example_fails(source, views):
    with pytest.raises(AssertionError):
        run_example(source, views)


@pytest.mark.parametrize("source", examples("yaml"))
def test_settings(source, tmp_path):
    (path := tmp_path / "settings.yaml").write_text(source)
    assert Config.load(path) != Config()


@pytest.mark.parametrize("source", examples("sh"))
def test_commands_parse_and_scripts_exist(source):
    """Most name recordings that only the reader has; test_cli and test_datasets run their kinds."""
    for words in (shlex.split(line, comments=True) for line in source.splitlines()):
        if "dynvo" in words[:-1]:
            name, *arguments = words[words.index("dynvo") + 1 :]
            assert typer.main.get_command(app).commands[name].make_context(name, arguments).params
        assert all((ROOT / word).is_file() for word in words if word.startswith("pipelines/"))


def test_every_setting_is_described():
    page = (ROOT / "docs/settings.md").read_text("utf-8")
    assert [key for key in Config.model_fields if f"| `{key}` |" not in page] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]+)#?([^)]*)\)", page.read_text("utf-8")):
        assert (page.parent / target).is_file()
        if anchor:
            headings = re.findall("^#+ (.*)", (page.parent / target).read_text("utf-8").lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]
