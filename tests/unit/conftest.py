"""Reports each cmocka test to pytest, so that one run counts every test."""

import re
import subprocess

import pytest

from support.paths import BUILD, ROOT

VERDICT = re.compile(r"^\[ RUN      \] (\S+)\n(.*?)^\[ +(OK|FAILED|SKIPPED) +\] \1$", re.M | re.S)


def pytest_collect_file(file_path, parent):
    if file_path.match("test_*.c"):
        return Program.from_parent(parent, path=file_path)
    return None


class Program(pytest.File):
    """cmocka cannot list its tests, so collecting them runs them."""

    def collect(self):
        program = BUILD / "tests/unit" / self.path.stem
        run = subprocess.run(program, cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, timeout=120)
        output = run.stdout.decode(errors="replace")
        verdicts = VERDICT.findall(output)
        if not verdicts or (run.returncode != 0 and all(verdict != "FAILED" for _, _, verdict in verdicts)):
            verdicts.append(("exits_cleanly", f"It exited {run.returncode}:\n{output}", "FAILED"))
        for name, text, verdict in verdicts:
            yield Case.from_parent(self, name=name, text=text, verdict=verdict)


class Case(pytest.Item):
    def __init__(self, text, verdict, **arguments):
        super().__init__(**arguments)
        self.text = text
        self.verdict = verdict

    def runtest(self):
        if self.verdict == "SKIPPED":
            pytest.skip(self.text.strip())
        if self.verdict == "FAILED":
            pytest.fail(self.text, pytrace=False)

    def reportinfo(self):
        return self.path, 0, self.name
