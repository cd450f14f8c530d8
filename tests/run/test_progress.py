import sys

import pytest

from hsicscreen.run import progress as module
from hsicscreen.run.progress import Progress
from hsicscreen.store.folder import claim
from hsicscreen.store.manifest import Manifest
from hsicscreen.store.status import read_status


@pytest.fixture
def folder(tmp_path):
    fresh = Manifest(format="hsicscreen", settings={}, estimator="", seed=0, inputs={}, versions={})
    with claim(tmp_path, fresh, overwrite=False) as folder:
        yield folder


def test_time_left_goes_by_the_pace_of_this_run_alone(folder, monkeypatch, capsys):
    clock = [0]
    monkeypatch.setattr(module, "monotonic", lambda: clock[0])
    with Progress(folder, True).stage("Testing", total=100, done=50) as advance:
        for clock[0] in range(1, 21):
            advance(0.5)
        assert str(read_status(folder.path)) == "running\nTesting: 60%, 1 min 20 s left"
    assert capsys.readouterr().err.splitlines() == [
        "Testing: 50% already done",
        "Testing: 55%, 1 min 30 s left",
        "Testing: 60%, 1 min 20 s left",
    ]
    assert folder.manifest.timings == {"Testing": 20}


def test_a_terminal_gets_a_bar(folder, monkeypatch, capsys):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    with Progress(folder, True).stage("Testing", total=4, done=1):
        assert "\rTesting:  25%|" in capsys.readouterr().err


def test_a_notebook_gets_a_bar_and_a_last_line(folder, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "ipykernel", sys)
    with Progress(folder, True) as progress, progress.stage("Testing", total=4, done=1):
        assert "\rTesting:  25%|" in capsys.readouterr().err
    assert capsys.readouterr().err.rpartition("\r")[2].startswith("Done in ")


def test_without_progress_the_log_alone_gets_messages_and_the_traceback(folder, capsys):
    with pytest.raises(KeyError), Progress(folder, False) as progress:
        progress.say("Hello")
        raise KeyError("lost")
    assert capsys.readouterr() == ("", "")
    assert all(
        text in (folder.home / "hsicscreen.log").read_text()
        for text in ("Hello", "Traceback", "lost")
    )
