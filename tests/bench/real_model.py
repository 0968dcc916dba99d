"""Lets a real language model, behind llama-server or Ollama, try the five bugs planted in fixtures/shop.

    .tools/venv/bin/python tests/bench/real_model.py [--small] [--ollama] [BUG...]

The first run installs the server from conda-forge, and downloads and converts the model, all into .tools/.
"""

import argparse
import contextlib
import json
import os
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from support import REPO, TOOLS, Json, Project, wait_until

BUGS = ["paging", "shipping", "reports", "tracking", "stock"]
CONVERTER = ["gguf==0.19.0", "huggingface_hub==2.8.0", "ml_dtypes==0.7.0", "numpy==2.4.6", "safetensors==0.8.0"]


def convert(name: str) -> Path:
    weights = TOOLS / "models" / f"{name}-Q8_0.gguf"
    if not weights.exists():
        weights.parent.mkdir(parents=True, exist_ok=True)
        partial = weights.with_suffix(".partial")
        subprocess.run([REPO / "tests/venv", "gguf", *CONVERTER], check=True)
        converter = [TOOLS / "gguf/bin/python", REPO / "tests/bench/make_gguf.py"]
        subprocess.run([*converter, f"HuggingFaceTB/{name}", partial], check=True)
        partial.rename(weights)
    return weights


def install(folder: str, package: str) -> Path:
    subprocess.run([REPO / "tests/editors/conda-install", folder, package], check=True)
    return TOOLS / folder / "bin"


def free_port() -> int:
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        return int(free.getsockname()[1])


@contextlib.contextmanager
def serving(command: list[str], env: dict[str, str], health: str, log: Path) -> Iterator[None]:
    with log.open("w") as output:
        server = subprocess.Popen(command, env=os.environ | env, stdout=output, stderr=output)

    def is_ready() -> bool:
        if server.poll() is not None:
            sys.exit(f"The server stopped:\n{log.read_text()[-2000:]}")
        with contextlib.suppress(OSError), urllib.request.urlopen(health):
            return True
        return False

    try:
        wait_until(is_ready, "the model server")
        yield
    finally:
        server.terminate()
        _, _, usage = os.wait4(server.pid, 0)
        print(f"The server used {usage.ru_utime + usage.ru_stime:.0f} CPU-seconds")


@contextlib.contextmanager
def llama_server(name: str, options: argparse.Namespace, scratch: Path) -> Iterator[str]:
    programs, port = install("llama", "llama.cpp=*=cpu*"), free_port()
    flags = f"--port {port} --ctx-size {options.window} --parallel 1 --threads {options.threads} --temp 0"
    command = [str(programs / "llama-server"), "--model", str(convert(name)), "--alias", name, *flags.split()]
    url = f"http://127.0.0.1:{port}"
    with serving(command, {}, f"{url}/health", scratch / "server.log"):
        yield url


@contextlib.contextmanager
def ollama(name: str, options: argparse.Namespace, scratch: Path) -> Iterator[str]:
    program, url = str(install("ollama", "ollama=*=cpu*") / "ollama"), f"http://127.0.0.1:{free_port()}"
    env = {
        "HOME": str(TOOLS / "models"),
        "OLLAMA_HOST": url,
        "OLLAMA_NO_CLOUD": "1",
        "OLLAMA_CONTEXT_LENGTH": str(options.window),
    }
    modelfile = scratch / "Modelfile"
    modelfile.write_text(f'FROM "{convert(name)}"\nPARAMETER num_thread {options.threads}\n')
    with serving([program, "serve"], env, url, scratch / "server.log"):
        subprocess.run(
            [program, "create", name, "-f", modelfile], env=os.environ | env, check=True, capture_output=True
        )
        yield url


def attempt(bug: str, settings: str, base: Path, cassette: Path) -> Json:
    project = Project(base)
    project.copy_fixture("shop")
    project.commit()
    project.configure(settings)
    with project.unchanged():
        process = project.start("fix", "--json", "--record", str(cassette), f"tests/test_{bug}.py", stderr=None)
        result: Json = json.loads(process.communicate()[0])
    return result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("bugs", nargs="*", metavar="BUG", default=BUGS, help=f"any of {', '.join(BUGS)}")
    parser.add_argument("--small", action="store_true", help="the 135M model in place of the 1.7B, for a quick check")
    parser.add_argument("--ollama", action="store_true", help="Ollama in place of llama-server")
    parser.add_argument("--turns", type=int, default=4, help="the most turns for each bug")
    parser.add_argument("--reply-tokens", type=int, default=256, help="the most tokens for each reply")
    parser.add_argument("--window", type=int, default=8192)
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    parser.add_argument("--keep", type=Path, help="a folder for the server's log and each run's cassette and result")
    options = parser.parse_args()

    name = f"SmolLM2-{'135M' if options.small else '1.7B'}-Instruct"
    provider, server = ("ollama", ollama) if options.ollama else ("llamacpp", llama_server)
    subprocess.run([REPO / "tests/setup/pytest"], check=True)
    rows = ["| Bug | Ending | Turns | Tokens in | Tokens out | Seconds |", "|---|---|---|---|---|---|"]
    with tempfile.TemporaryDirectory() as scratch:
        kept = (options.keep or Path(scratch)).resolve()
        kept.mkdir(parents=True, exist_ok=True)
        with server(name, options, kept) as url:
            settings = f"""
                model = "{provider}/{name}"
                max_iterations = {options.turns}
                max_output_tokens = {options.reply_tokens}
                time_budget = 3600
                stall_timeout = 1800
                providers.{provider}.base_url = "{url}/v1"
            """
            for bug in options.bugs:
                started = time.monotonic()
                result = attempt(bug, settings, Path(scratch, bug), kept / f"{bug}.json")
                (kept / f"{bug}.result.json").write_text(json.dumps(result, indent=2))
                counts = f"{result['usage']['input_tokens']:,} | {result['usage']['output_tokens']:,}"
                seconds = time.monotonic() - started
                rows.append(f"| {bug} | `{result['ending']}` | {len(result['turns'])} | {counts} | {seconds:.0f} |")
    print(f"{provider}/{name}, at most {options.turns} turns of {options.reply_tokens} tokens", *rows, sep="\n")


if __name__ == "__main__":
    main()
