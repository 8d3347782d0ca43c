"""Saving never loses a file, and loading never takes a damaged one."""

import errno
import json
import subprocess
import sys

import numpy as np
import pytest
import safetensors.numpy

from rewardwrap.media.files import claiming, read_arrays, replacing, write_arrays
from rewardwrap.training.models import workspace

ARRAYS = {"b": np.arange(600.0).reshape(20, 30).T, "a": np.array(True), "c": np.zeros((0, 3))}


def test_a_file_whose_second_half_is_zeros_is_refused(tmp_path):
    write_arrays(path := tmp_path / "state", ARRAYS, {"steps": 3}, 1)
    arrays, header = read_arrays(path, 1)
    np.testing.assert_equal(arrays, ARRAYS)
    assert header == {"format_version": 1, "steps": 3}
    content = path.read_bytes()
    path.write_bytes(content[: len(content) // 2].ljust(len(content), b"\0"))
    with pytest.raises(ValueError, match="damaged: its checksum"):
        read_arrays(path, 1)


def test_a_file_without_a_checksum_opens(tmp_path):
    metadata = {"rewardwrap": json.dumps({"format_version": 1})}
    safetensors.numpy.save_file({"a": np.ones(2)}, tmp_path / "old", metadata)
    assert read_arrays(tmp_path / "old", 1)[0]["a"].tolist() == [1, 1]


def test_a_save_clears_the_drafts_of_killed_processes_and_no_others(tmp_path):
    killed = f"""
import os, signal
from rewardwrap.media.files import replacing
with replacing({str(tmp_path / "a.txt")!r}) as draft:
    draft.write_text("half")
    os.kill(os.getpid(), signal.SIGKILL)
"""
    with replacing(tmp_path / "b.txt") as running:
        running.write_text("b")
        subprocess.run([sys.executable, "-c", killed])
        assert len(list(tmp_path.glob(".*.txt"))) == 2
        with replacing(tmp_path / "c.txt") as draft:
            draft.write_text("c")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {
        "b.txt": "b",
        "c.txt": "c",
    }


def test_a_full_disk_is_named_and_the_old_file_stays(tmp_path):
    (path := tmp_path / "a.txt").write_text("old")
    with pytest.raises(OSError, match=r"Cannot write .*a\.txt: No space left"), replacing(path):
        raise OSError(errno.ENOSPC, "")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_a_path_has_one_claim_at_a_time(tmp_path):
    for _ in range(2):
        with claiming(tmp_path / "a") as first:
            for _ in range(2):
                with claiming(tmp_path / "a") as second, claiming(tmp_path / "b") as other:
                    assert (first, second, other) == (True, False, True)
    assert not any(tmp_path.iterdir())


def test_a_second_fit_into_one_folder_is_refused(tmp_path):
    with workspace(tmp_path) as work:
        with pytest.raises(FileExistsError, match="Another fit"), workspace(tmp_path):
            pass
        assert work.is_dir()
