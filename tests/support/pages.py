"""Reads the fenced examples of a Markdown page, and runs them."""

import os
import re
import subprocess
import sys
import textwrap
from pathlib import Path

from examples.demo.simulated_model import SimulatedModel

_FENCE = re.compile(r'^( *)```(\w*)(?: title="([^"]+)")?\n(.*?)^\1```$', re.MULTILINE | re.DOTALL)


def fences(page):
    """The language, title and text of each fence that is written or run."""
    for _, language, title, text in _FENCE.findall(page.read_text()):
        if title or language in ("python", "sh"):
            yield language, title, textwrap.dedent(text)


def run_page(page, folder, programs=Path(sys.executable).parent):
    """Returns what the examples printed. `programs` is the folder that holds `python` and `ldai`."""
    with SimulatedModel(delay=0) as model:
        environment = {**os.environ, "PATH": f"{programs}{os.pathsep}{os.environ['PATH']}"}
        environment |= {"OPENAI_BASE_URL": model.base_url, "OPENAI_API_KEY": "unused"}
        return _run_fences(page, folder, programs, environment)


def _run_fences(page, folder, programs, environment):
    printed = []

    def run(command, shown, status=0):
        ran = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, input="")
        assert ran.returncode == status, f"{page.name}: {shown}\nexited {ran.returncode}\n{ran.stdout}{ran.stderr}"
        assert "Traceback" not in ran.stderr, f"{page.name}: {shown}\n{ran.stderr}"
        printed.append(ran.stdout)

    for language, title, text in fences(page):
        if title:
            (folder / title).parent.mkdir(parents=True, exist_ok=True)
            (folder / title).write_text(text)
        elif language == "python":
            (folder / "example.py").write_text(text)
            run([programs / "python", "example.py"], text)
        else:
            for line in filter(str.strip, text.replace("\\\n", " ").splitlines()):
                status = re.search(r"# exits (\d+)", line)
                run(["sh", "-c", line], line, int(status[1]) if status else 0)
    return "".join(printed)
