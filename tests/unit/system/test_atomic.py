import pytest

from lbpnet_jax.system import atomic

pytestmark = pytest.mark.unit


def test_failed_write_preserves_only_the_existing_file(tmp_path):
    atomic.write_atomic(tmp_path / "result", "old")
    with pytest.raises(OSError, match="result"), atomic.open_atomic(tmp_path / "result") as file:
        file.write(b"half")
        raise OSError(28, "No space left on device")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("result", "old")]
