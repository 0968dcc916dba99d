"""Lets a real language model, behind llama-server, try the five bugs planted in fixtures/shop.

    .tools/venv/bin/python tests/bench/real_model.py [--small] [BUG...]

The first run installs llama.cpp from conda-forge, and downloads and converts the model, all into .tools/.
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


def install(name: str) -> Path:
    subprocess.run([REPO / "tests/setup/pytest"], check=True)
    subprocess.run([REPO / "tests/editors/conda-install", "llama", "llama.cpp=*=cpu*"], check=True)
    weights = TOOLS / "models" / f"{name}.gguf"
    if not weights.exists():
        weights.parent.mkdir(exist_ok=True)
        partial = weights.with_suffix(".partial")
        subprocess.run([REPO / "tests/venv", "gguf", *CONVERTER], check=True)
        convert = [TOOLS / "gguf/bin/python", REPO / "tests/bench/make_gguf.py"]
        subprocess.run([*convert, f"HuggingFaceTB/{name}", partial], check=True)
        partial.rename(weights)
    return weights


@contextlib.contextmanager
def llama_server(weights: Path, window: int, threads: int, log: Path) -> Iterator[str]:
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    url = f"http://127.0.0.1:{port}"
    options = f"--port {port} --ctx-size {window} --parallel 1 --threads {threads} --temp 0 --alias {weights.stem}"
    # conda-forge's build has no vector instructions past SSE3, so half-precision attention is slow.
    options += " --flash-attn off --cache-type-k f32 --cache-type-v f32"
    command = [str(TOOLS / "llama/bin/llama-server"), "--model", str(weights), *options.split()]
    with log.open("w") as output:
        server = subprocess.Popen(command, stdout=output, stderr=output)

    def is_ready() -> bool:
        if server.poll() is not None:
            sys.exit(f"llama-server stopped:\n{log.read_text()[-2000:]}")
        with contextlib.suppress(OSError), urllib.request.urlopen(f"{url}/health"):
            return True
        return False

    try:
        wait_until(is_ready, "llama-server")
        yield url
    finally:
        server.kill()
        _, _, usage = os.wait4(server.pid, 0)
        print(f"llama-server used {usage.ru_utime + usage.ru_stime:.0f} CPU-seconds")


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
    parser.add_argument("--turns", type=int, default=4, help="the most turns for each bug")
    parser.add_argument("--reply-tokens", type=int, default=256, help="the most tokens for each reply")
    parser.add_argument("--window", type=int, default=8192)
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    parser.add_argument("--keep", type=Path, help="a folder for each run's cassette and result")
    options = parser.parse_args()

    name = f"SmolLM2-{'135M' if options.small else '1.7B'}-Instruct"
    weights = install(name)
    rows = ["| Bug | Ending | Turns | Tokens in | Tokens out | Seconds |", "|---|---|---|---|---|---|"]
    with tempfile.TemporaryDirectory() as scratch:
        kept = (options.keep or Path(scratch)).resolve()
        kept.mkdir(parents=True, exist_ok=True)
        with llama_server(weights, options.window, options.threads, kept / "llama-server.log") as url:
            settings = f"""
                model = "llamacpp/{name}"
                max_iterations = {options.turns}
                max_output_tokens = {options.reply_tokens}
                time_budget = 3600
                providers.llamacpp.base_url = "{url}/v1"
            """
            for bug in options.bugs:
                started = time.monotonic()
                result = attempt(bug, settings, Path(scratch, bug), kept / f"{bug}.json")
                (kept / f"{bug}.result.json").write_text(json.dumps(result, indent=2))
                counts = f"{result['usage']['input_tokens']:,} | {result['usage']['output_tokens']:,}"
                seconds = time.monotonic() - started
                rows.append(f"| {bug} | `{result['ending']}` | {len(result['turns'])} | {counts} | {seconds:.0f} |")
    print(f"{name}, at most {options.turns} turns of {options.reply_tokens} tokens", *rows, sep="\n")


if __name__ == "__main__":
    main()
