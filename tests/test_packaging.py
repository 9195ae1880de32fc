"""The package as a user gets it: installed outside the checkout, and read by a type checker."""

import inspect
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

import ldai
from tests.support.pages import run_page

ROOT = Path(__file__).parent.parent

TYPED_PROGRAM = """
from typing import assert_type

from pydantic import BaseModel

import ldai


class Ticket(BaseModel):
    team: str


def handler(request: ldai.Request) -> ldai.Response:
    return ldai.Response(request.messages[-1].text, usage=ldai.Usage(input=1, output=1))


config = ldai.Client("flags.yaml", handlers={"*": handler}).config("bot", {"key": "u1"}, skip_shadows=True)
assert_type(config.invoke("Hello", output_type=Ticket).output, Ticket)
config.invoke("Hello", output_type=Ticket | None)
ldai.testing.Sandbox()
for event in config.stream("Hello"):
    if event.type == "chunk":
        assert_type(event.text, str)
    else:
        assert_type(event.result.usage, ldai.Usage | None)
ldai.Client().config("bot", {}, skip_shadow=True)  # type: ignore[call-arg]


async def main() -> None:
    async with ldai.AsyncClient() as client:
        assert_type((await client.config("bot", {}).invoke("Hello")).run_id, str)
"""


def pip(*arguments):
    ran = subprocess.run([sys.executable, "-m", "pip", *map(str, arguments)], capture_output=True, text=True)
    assert ran.returncode == 0, ran.stdout + ran.stderr


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_runs_the_readme(source, tmp_path):
    if source == "git" and not (ROOT / ".git").exists():
        pytest.skip("this is not a git checkout")
    project = f"ldai-shadow @ git+file://localhost{ROOT}" if source == "git" else ROOT
    pip("wheel", "--no-deps", "--no-build-isolation", "--no-cache-dir", "--wheel-dir", tmp_path, project)
    home, work = tmp_path / "environment", tmp_path / "work"
    venv.create(home, symlinks=True)
    pip("--python", home / "bin/python", "install", "--no-deps", "--no-compile", *tmp_path.glob("*.whl"))
    [installed] = home.glob("lib/*/site-packages")
    # The dependencies are borrowed. The link to the checkout is itself a .pth file there, and so is not followed.
    (installed / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    work.mkdir()

    assert "WAIT" in run_page(ROOT / "README.md", work, home / "bin")

    assert subprocess.check_output([home / "bin/python", "-c", "import ldai; print(ldai)"], cwd=work, text=True).count(
        str(installed)
    )
    hint = "from ldai.core.extras import how_to_install; print(how_to_install('rq'))"
    hinted = subprocess.check_output([home / "bin/python", "-c", hint], cwd=work, text=True)
    assert f"pip install 'ldai-shadow[rq] @ {tmp_path.as_uri()}/ldai_shadow-" in hinted
    for name in ("py.typed", "reports/html/report.js", "reports/html/report.css", "recording/startup/sitecustomize.py"):
        assert (installed / "ldai" / name).is_file()


def test_the_public_names_have_precise_types(tmp_path):
    (program := tmp_path / "program.py").write_text(TYPED_PROGRAM)
    ran = subprocess.run([sys.executable, "-m", "mypy", program], cwd=ROOT, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stdout


def test_every_public_name_has_a_signature_that_can_be_read():
    public = [getattr(ldai, name) for name in ldai.__all__] + [ldai.testing.Sandbox]
    methods = [each for owner in public if isinstance(owner, type) for each in vars(owner).values()]
    functions = [each for each in (*public, *methods) if inspect.isfunction(each) and each.__name__[0] != "_"]
    assert len([inspect.signature(each) for each in (*functions, ldai.Client, ldai.AsyncClient)]) > 40
