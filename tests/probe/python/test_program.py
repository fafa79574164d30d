"""What the fork server imports ahead of a program."""

import pytest

from gradgate._warm.program import Import, NeedsColdStartError, Program, Setting, first_steps


@pytest.fixture
def steps(tmp_path, monkeypatch):
    def scan(words, files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_text(text)
        monkeypatch.chdir(tmp_path)
        monkeypatch.syspath_prepend(tmp_path)
        return first_steps(Program.parse(words))

    return scan


def test_the_users_modules_are_followed_but_never_imported(steps):
    files = {
        "own/__init__.py": "import json\nraise SystemExit",
        "own/__main__.py": "from . import part\nfrom .other import name",
        "own/part.py": "from torch import nn",
        "own/other.py": "import own.part\ntry:\n import csv, not_installed\nexcept ImportError:\n import zlib",
    }
    assert steps(["-m", "own"], files) == [Import("json"), Import("torch", ("nn",)), Import("csv")]


def test_an_import_that_may_not_happen_is_left_to_the_program(steps):
    text = "if flag:\n import csv\ndef f():\n import zlib\nif __name__ == '__main__':\n import json"
    assert steps(["a.py"], {"a.py": text}) == [Import("json")]


def test_a_function_that_is_sure_to_be_called_is_followed(steps):
    text = "def main():\n import csv\n main()\nimport json\nif __name__ == '__main__':\n raise_it(main())"
    assert steps(["a.py"], {"a.py": text}) == [Import("json"), Import("csv")]


def test_a_constant_variable_is_set_in_its_turn(steps):
    text = "import os\nos.environ['A'] = '1'\nos.environ.setdefault('B', '2')\nimport csv"
    assert steps(["a.py"], {"a.py": text}) == [
        Import("os"),
        Setting("A", "1", False),
        Setting("B", "2", True),
        Import("csv"),
    ]


@pytest.mark.parametrize(
    "change",
    ["os.environ['A'] = f()", "sys.path.insert(0, 'x')", "def f():\n os.environ['A'] = g()\nf()", "load_dotenv()"],
)
def test_nothing_is_imported_ahead_of_a_change_that_it_could_depend_on(steps, change):
    assert steps(["a.py"], {"a.py": f"import json\n{change}\nimport csv"}) == [Import("json")]


@pytest.mark.parametrize("words", [["-O", "a.py"], ["-c", "pass"], ["missing.py"]])
def test_what_a_fork_cannot_imitate_starts_cold(steps, words):
    with pytest.raises(NeedsColdStartError):
        steps(words, {"a.py": ""})
