"""What the GPUs of this machine are and do, from amd-smi, rocm-smi or nvidia-smi. It only ever asks.

This file stands alone and runs on Python 3.7. As a program it prints a record every few seconds until it is ended,
or with the argument `count` the number of GPUs.
"""

from __future__ import annotations

import json
import re
import subprocess
import sys
import time
from collections.abc import Iterator
from typing import Any, Dict  # noqa: UP035
from xml.etree import ElementTree

Gpu = Dict[str, Any]  # noqa: UP006 - evaluated, so in the spelling of Python 3.7
"""Whichever are known of: name, busy and memory (per cent), memory_bytes, watts, power_cap_watts, mhz, celsius,
and slowdown, which is true while heat or the hardware holds the clock down."""

SAMPLE = "gpus@"
"""Begins the key of a record, which ends in the time."""
_ROCM_SMI = "--json --showid --showproductname --showuse --showmeminfo vram --showmaxpower -P -t -c"
_QUERIES = (
    (["nvidia-smi", "-q", "-x"],),
    (["rocm-smi", *_ROCM_SMI.split()],),
    (["amd-smi", "static", "--asic", "--limit", "--json"], ["amd-smi", "metric", "--json"]),
    (
        ["amd-smi", "static", "--asic", "--json"],
        ["amd-smi", "metric", "--json"],
    ),  # a VM's guest has no --limit
)
"""For each tool, its commands. The last one gives what changes."""
_DEVICE_IDS = {
    "0x7408": "MI250X",
    "0x740c": "MI250",
    "0x740f": "MI210",
    "0x74a0": "MI300A",
    "0x74a1": "MI300X",
    "0x74a2": "MI308X",
    "0x74a8": "MI308X",
    "0x74b6": "MI308X",
    "0x74bc": "MI308X",
    "0x74b5": "MI300X",
    "0x74a5": "MI325X",
    "0x75a0": "MI350X",
    "0x75b0": "MI350X",
    "0x75a3": "MI355X",
    "0x75b3": "MI355X",
}
"""Older drivers call every part "AMD Radeon Graphics", and a board may name only its family, as "MI200 (MCM) OAM"."""
_KEYS = {
    "name": r"product_name$|card series|market_name",
    "id": r"^(device|gpu) id|asic.device_id",
    "busy": r"gpu_util$|^gpu use|gfx_activity(.value)?$",
    "watts": r"power_draw$|graphics package power(?<!max graphics package power)|^power.socket_power(.value)?$",
    "power_cap_watts": r"^(gpu_)?power_readings.(current_)?power_limit$|^max graphics package power"
    r"|^limit.(socket_power|ppt0.socket_power_limit)(.value)?$",
    "mhz": r"^clocks.sm_clock|^sclk clock speed|^clock.gfx_0.clk(.value)?$",
    "celsius": r"gpu_temp$|sensor junction|^temperature.hotspot(.value)?$",
    "used": r"^fb_memory_usage.used|^vram total used|mem_usage.used_vram(.value)?$",
    "total": r"^fb_memory_usage.total|^vram total memory|mem_usage.total_vram(.value)?$",
}
_SLOWDOWN = re.compile(r"(slowdown|(prochot|thermal)_violation_status)=active")
"""Not NVIDIA's `sw_power_cap`, nor AMD's `ppt_violation_status` or `throttle_status`: a healthy busy GPU sets those."""
_SECONDS, _GROWTH = 2.0, 0.01
"""Between samples; and the share of the time so far that it grows to, which keeps a long run's record small."""


def query() -> list[Gpu]:
    """The GPUs, by the first tool that knows any."""
    return next(filter(None, map(_ask, _QUERIES)), [])


def parse(text: str) -> list[Gpu]:
    """The GPUs in any of the tools' usual outputs."""
    try:
        if "<nvidia_smi_log" in text:
            root = ElementTree.fromstring(text[text.index("<nvidia_smi_log") :])
            return [_from_fields(dict(_xml_fields(gpu))) for gpu in root.findall("gpu")]
        start = re.search(r'^\s*(\{\s*"|\[\s*\{)', text, re.MULTILINE)
        if start:
            data = json.JSONDecoder().raw_decode(text[start.start(1) :])[0]
            cards = (
                data
                if isinstance(data, list)
                else data.get("gpu_data") or [data[k] for k in data if "card" in k]
            )
            return [_from_fields(dict(_json_fields(card))) for card in cards]
    except (ValueError, ElementTree.ParseError):
        return []
    return list(_from_table(text))


def _ask(commands: tuple[list[str], ...]) -> list[Gpu]:
    answers = []
    for argv in commands:
        try:
            done = subprocess.run(
                argv, capture_output=True, timeout=20, stdin=subprocess.DEVNULL, check=False
            )
        except (OSError, subprocess.SubprocessError):
            return []
        answers.append(parse(done.stdout.decode(errors="replace")))
    return _overlaid(answers[0], answers[-1])


def _overlaid(under: list[Gpu], over: list[Gpu]) -> list[Gpu]:
    return [{**gpu, **(over[n] if n < len(over) else {})} for n, gpu in enumerate(under)]


def _xml_fields(element: ElementTree.Element, path: str = "") -> Iterator[tuple[str, str]]:
    for child in element:
        yield path + child.tag, (child.text or "").strip()
        yield from _xml_fields(child, f"{path}{child.tag}.")


def _json_fields(value: Any, path: str = "") -> Iterator[tuple[str, str]]:
    if not isinstance(value, dict):
        yield path[:-1].lower(), str(value)
    for key in value if isinstance(value, dict) else ():
        yield from _json_fields(value[key], f"{path}{key}.")


def _from_fields(fields: dict[str, str]) -> Gpu:
    found: Gpu = {}
    for name, pattern in _KEYS.items():
        for key, text in fields.items():
            number = re.search(r"\d+(\.\d+)?", text)
            if re.search(pattern, key) and text != "N/A" and (number or name == "name"):
                unit = 2**20 if name in ("used", "total") and "(b)" not in key else 1
                found.setdefault(
                    name, float(number[0]) * unit if number and name not in ("name", "id") else text
                )
    if any(_SLOWDOWN.search(f"{key}={text}".lower()) for key, text in fields.items()):
        found["slowdown"] = True
    return _finished(found)


def _finished(found: Gpu) -> Gpu:
    known = _DEVICE_IDS.get(str(found.pop("id", "")).lower())
    if known and not re.search(r"MI(?![23]00\b)\d{3}", found.get("name", "")):
        found["name"] = f"AMD Instinct {known}"
    used, total = found.pop("used", None), found.pop("total", None)
    if used is not None and total:
        found.update(memory_bytes=used, memory=round(100 * used / total, 1))
    return found


def _from_table(text: str) -> Iterator[Gpu]:
    """What the tools print for people, as versions that lack the options above do."""
    for name, device in re.findall(r"MARKET_NAME: (.*)(?:\n.*){0,5}?\n *DEVICE_ID: (\w+)", text):
        yield _finished({"name": name.strip(), "id": device})
    for row in re.findall(r"^\d+ .*[cC] .*hz .*%\s*$", text, re.MULTILINE):
        patterns = {
            "celsius": r"(\d+(?:\.\d+)?)°?[cC] ",
            "watts": r"[cC] +(\d+(?:\.\d+)?)W",
            "mhz": r"(\d+)Mhz",
        }
        patterns.update(memory=r"(\d+)% +\d+%\s*$", busy=r"(\d+)%\s*$")
        yield _finished({**_numbers(patterns, row), "id": (re.findall(r"0x\w{4}", row) or [""])[0]})
    for name, row in re.findall(r"^\| +\d+ +(\S.*?) +(?:On|Off) +\|.*\n(.*MiB.*)", text, re.MULTILINE):
        found = _numbers({"celsius": r"(\d+)C", "watts": r"(\d+)W /", "busy": r"\| +(\d+)% +\w"}, row[2:])
        memory = _numbers({"used": r"(\d+)MiB /", "total": r"/ +(\d+)MiB"}, row)
        yield _finished({"name": name, **found, **{key: value * 2**20 for key, value in memory.items()}})


def _numbers(patterns: dict[str, str], text: str) -> Gpu:
    matches = {name: re.search(pattern, text) for name, pattern in patterns.items()}
    return {name: float(match[1]) for name, match in matches.items() if match}


def watch() -> None:
    """Ask only the tool that answered first, and only for what changes."""
    began = time.time()
    commands = next((commands for commands in _QUERIES if _ask(commands)), None)
    if commands is None:
        return
    unchanging = _ask(commands[:-1]) if commands[:-1] else []
    while True:
        readings = _ask(commands[-1:])
        readings = _overlaid(unchanging, readings) or readings
        sample = [{key: value for key, value in gpu.items() if key != "name"} for gpu in readings]
        sys.stdout.write(f"stepwatch-node: {json.dumps({f'{SAMPLE}{time.time():.2f}': sample})}\n")
        sys.stdout.flush()
        time.sleep(max(_SECONDS, _GROWTH * (time.time() - began)))


if __name__ == "__main__":
    if sys.argv[1:] == ["count"]:
        sys.stdout.write(str(len(query())))
    else:
        watch()
