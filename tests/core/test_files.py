import errno
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest

import dst_nb as dst
from dst_nb.core.files import locked, write_lines


def test_two_writers_of_one_file_do_not_collide(tmp_path):
    both_writing = Barrier(2)

    def lines(text):
        yield text
        both_writing.wait(timeout=30)
        yield text

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda text: write_lines(tmp_path / "file", lines(text)), ["one", "other"]))
    assert [path.read_text() for path in tmp_path.iterdir()] in (["one\none\n"], ["other\nother\n"])


def test_a_lock_is_free_again_after_an_error(tmp_path):
    with pytest.raises(ZeroDivisionError), locked(tmp_path / "new" / ".lock"):
        _ = 1 / 0
    with locked(tmp_path / "new" / ".lock", wait=False) as is_held:
        assert is_held


def test_a_file_system_without_locks_is_named_and_not_blocked(tmp_path, monkeypatch):
    def missing(*_):
        raise OSError(errno.ENOSYS, "Function not implemented")

    with monkeypatch.context() as patch, pytest.raises(dst.DstError, match="supports locks"):
        patch.setattr(pytest.importorskip("fcntl"), "flock", missing)
        with locked(tmp_path / ".lock"):
            pass
    with locked(tmp_path / ".lock", wait=False) as is_held:
        assert is_held
