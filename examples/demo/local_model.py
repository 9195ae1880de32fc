"""Downloads two small real models, and serves them on this machine with llama.cpp."""

import shutil
import socket
import subprocess
import sys
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ldai.core.errors import InputError

LARGER, SMALLER = "SmolLM2-360M-Instruct", "SmolLM2-135M-Instruct"
START_SECONDS = 120
CONVERTER_NEEDS = ("gguf", "safetensors", "ml_dtypes", "huggingface_hub")


def _run(*command: str | Path) -> None:
    if subprocess.run(command, stdout=sys.stderr, check=False).returncode:
        raise InputError(f"This step failed: {' '.join(map(str, command))}")


def find_server(cache: Path) -> Path:
    own = cache / "llama/bin/llama-server"
    if found := shutil.which(own) or shutil.which("llama-server"):
        return Path(found)
    conda = shutil.which("micromamba") or shutil.which("mamba") or shutil.which("conda")
    if not conda:
        raise InputError("A local model needs llama-server (from llama.cpp) on PATH, or micromamba to install it.")
    print(f"Installing llama.cpp (0.9 GB) in {cache} ...", file=sys.stderr)
    _run(
        conda,
        "create",
        "-y",
        "-q",
        "-p",
        cache / "llama",
        "--override-channels",
        "-c",
        "conda-forge",
        "llama.cpp=*=cpu*",
    )
    return own


def find_weights(model: str, cache: Path) -> Path:
    weights, tools = cache / f"{model}.gguf", cache / "converter"
    if not weights.exists():
        print(f"Downloading {model} into {cache} ...", file=sys.stderr)
        if not (tools / "bin/pip").exists():
            _run(sys.executable, "-m", "venv", tools)
        _run(tools / "bin/python", "-m", "pip", "install", "--quiet", "--disable-pip-version-check", *CONVERTER_NEEDS)
        _run(tools / "bin/python", Path(__file__).with_name("to_gguf.py"), f"HuggingFaceTB/{model}", weights)
    return weights


@contextmanager
def serve(model: str, cache: Path) -> Iterator[str]:
    """Run one model until the block ends, and give its base URL."""
    cache.mkdir(parents=True, exist_ok=True)
    program, weights = find_server(cache), find_weights(model, cache)
    command = [program, "-m", weights, "--alias", model, "-c", "2048", "-t", "1", "--jinja"]
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    log = cache / f"{model}.log"
    with log.open("wb") as output:
        server = subprocess.Popen([*command, "--host", "127.0.0.1", "--port", str(port)], stdout=output, stderr=output)
    try:
        give_up = time.monotonic() + START_SECONDS
        while not _is_ready(port):
            if server.poll() is not None or time.monotonic() > give_up:
                raise InputError(f"llama-server did not start. See {log}.")
            time.sleep(0.2)
        yield f"http://127.0.0.1:{port}/v1"
    finally:
        server.kill()
        server.wait()


def _is_ready(port: int) -> bool:
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with suppress(OSError), direct.open(f"http://127.0.0.1:{port}/health", timeout=2):
        return True
    return False
