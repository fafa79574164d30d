import json
import threading

from gradgate import _trace
from gradgate._probe.hooks import unwatched


def test_the_header_comes_first_though_a_thread_writes_while_the_file_is_opened(tmp_path, monkeypatch):
    trace = _trace.Trace()
    trace.folder, trace.active = str(tmp_path), True

    def write_from_a_thread(_):
        thread = threading.Thread(target=trace.fact, args=("shuffle", 1))
        thread.start()
        thread.join()

    monkeypatch.setenv("GRADGATE_PDB", "1")  # So that no signal handler is left in this process.
    monkeypatch.setattr(_trace._starts, "hold", write_from_a_thread)
    trace.open((0, 1))
    lines = (tmp_path / "rank-0.jsonl").read_text().splitlines()
    assert [json.loads(line)["type"] for line in lines] == ["header", "fact"]


def test_a_loaders_thread_that_is_unwatched_leaves_the_training_watched(monkeypatch):
    monkeypatch.setattr(_trace.trace, "active", True)
    inside, seen = threading.Barrier(2), []

    def collate_again():
        with unwatched():
            seen.append(_trace.trace.active)
            inside.wait()
            inside.wait()

    thread = threading.Thread(target=collate_again)
    thread.start()
    inside.wait()
    seen.append(_trace.trace.active)
    inside.wait()
    thread.join()
    assert seen == [False, True]
