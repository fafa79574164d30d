import json
import threading

from gradgate import _trace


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
