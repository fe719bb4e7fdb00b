import pytest

from dynvo.config import Config
from dynvo.errors import ConfigError

BOMB = "a0: &a0 {x: 1}\n" + "".join(f"a{n + 1}: &a{n + 1} {{<<: [*a{n}, *a{n}]}}\n" for n in range(60))
REFUSED = {
    "line 2: .*threads is set twice": "threads: 1\nthreads: 2",
    "levels deep": "threads: " + "[" * 100_000,
    "nested over": "".join(" " * depth + "a:\n" for depth in range(2000)),
    "its own anchor": "threads: &a [*a]",
    "values": BOMB,
}


@pytest.mark.parametrize("cause", REFUSED)
def test_repeated_keys_and_absurd_nesting_are_refused(tmp_path, cause):
    (tmp_path / "my.yaml").write_text(REFUSED[cause])
    with pytest.raises(ConfigError, match=cause):
        Config.load(tmp_path / "my.yaml")


def test_aliases_are_read(tmp_path):
    (tmp_path / "my.yaml").write_text("threads: &n 3\niterations: *n")
    assert Config.load(tmp_path / "my.yaml") == Config(threads=3, iterations=3)
