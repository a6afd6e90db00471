"""The runner of whole programs compares their output. No time is checked here."""

from pathlib import Path

from tests.harness import python, write_files

ROOT = Path(__file__).parent.parent


def test_only_a_changed_output_fails(tmp_path):
    write_files(tmp_path, {"own_same.py": "print(42)", "own_other.py": "import sys; print('pijit' in sys.modules)"})
    done = python("-m", "benchmarks.programs", tmp_path, "--only", "own_same", "--against", ROOT, cwd=ROOT)
    assert done.returncode == 0 and "other second" in done.stdout and "0 runs differ" in done.stdout, done.stderr
    done = python("-m", "benchmarks.programs", tmp_path, "--modes", "second", cwd=ROOT)
    assert done.returncode == 1 and done.stdout.count("DIFFERS") == 1 and "first" not in done.stdout, done.stderr


def test_in_steady_state_too(tmp_path):
    same, other = "print(sum(range(10**5)))", "import sys; print(sum(range(10**5)), 'pijit' in sys.modules)"
    write_files(tmp_path, {"own_same.py": same, "own_other.py": other})
    done = python("-m", "benchmarks.steady", tmp_path, cwd=ROOT)
    assert done.returncode == 1, done.stderr
    assert ["DIFFERS" in line for line in done.stdout.splitlines()[:2]] == [True, False]
