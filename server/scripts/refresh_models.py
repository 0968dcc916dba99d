#!/usr/bin/env python3
"""Rewrites the known prices and sizes from the table that LiteLLM publishes in its package on PyPI.

The package is only downloaded and read. Nothing of it is installed or run.
"""

import datetime
import json
import re
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path
from typing import Any

Entry = dict[str, Any]

OUTPUT = Path(__file__).resolve().parents[1] / "crates/base/src/config/known_models.toml"
TABLE = "litellm/model_prices_and_context_window_backup.json"
PROVIDERS = ("anthropic", "gemini", "meta", "openai")
PRICES = {
    "input": "input_cost_per_token",
    "output": "output_cost_per_token",
    "cache_read": "cache_read_input_token_cost",
    "cache_write": "cache_creation_input_token_cost",
}
# A dated snapshot shares the facts of its model, and the others are not made for code.
LEFT_OUT = re.compile(r"-\d{4}-?\d\d-?\d\d$|^ft:|audio|search|robotics|healthcare|-law$|-exp-")


def download() -> tuple[str, dict[str, Entry]]:
    with tempfile.TemporaryDirectory() as folder:
        pip = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "--only-binary=:all:"]
        subprocess.run([*pip, "--dest", folder, "litellm"], check=True)
        [wheel] = Path(folder).glob("*.whl")
        with zipfile.ZipFile(wheel) as archive:
            return wheel.name.split("-")[1], json.loads(archive.read(TABLE))


def is_wanted(name: str, entry: Entry) -> bool:
    return (
        entry.get("litellm_provider") in PROVIDERS
        and entry.get("mode") in ("chat", "responses")
        and entry.get("deprecation_date", "9999") > datetime.date.today().isoformat()
        and not LEFT_OUT.search(name)
        # A price of 0 in this table can mean that it is not known.
        and all(entry.get(key) for key in ("supports_function_calling", "max_input_tokens", PRICES["input"]))
    )


def facts(entry: Entry) -> str:
    fields = [f"context_window = {entry['max_input_tokens']:_}"]
    if limit := entry.get("max_output_tokens"):
        fields.append(f"max_output_tokens = {limit:_}")
    fields += [f"{ours} = {entry[theirs] * 1e6:g}" for ours, theirs in PRICES.items() if entry.get(theirs)]
    for key in entry:
        if found := re.fullmatch(r"input_cost_per_token(_above_(\d+)k_tokens)", key):
            usual = PRICES["input"], PRICES["output"]
            for_input, for_output = (entry.get(price + found[1], entry[price]) / entry[price] for price in usual)
            factors = f"input_factor = {for_input:g}, output_factor = {for_output:g}"
            fields.append(f"long_prompt = {{ above = {found[2]}_000, {factors} }}")
            break
    return ", ".join(fields)


def main() -> None:
    version, table = download()
    models = {
        f"{entry['litellm_provider']}/{name.removeprefix(entry['litellm_provider'] + '/')}": facts(entry)
        for name, entry in table.items()
        if is_wanted(name, entry)
    }
    if missing := [it for it in PROVIDERS if not any(name.startswith(f"{it}/") for name in models)]:
        sys.exit(f"LiteLLM {version} lists no model of {', '.join(missing)}; see whether its table has changed form.")
    lines = [
        f"# Made by server/scripts/refresh_models.py from the table of LiteLLM {version} (MIT licence, Berri AI).",
        "# Prices are dollars per million tokens.",
        *(f'"{name}" = {{ {fields} }}' for name, fields in sorted(models.items())),
    ]
    OUTPUT.write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
