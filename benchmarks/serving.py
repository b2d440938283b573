"""python -m benchmarks.serving PHOTO [--checks=NAME,...] [--count=30]

What each further file costs `magjax-check --serve`: the server's CPU time from the upload to the sent card.
The same photo is added again and again, after another case has taken the one-off costs.
"""

import argparse
import http.client
import json
import re
import signal
import statistics
import subprocess
import sys
import time
from pathlib import Path

import psutil

_SERVE = """
import sys, webbrowser, magjax_check.main
webbrowser.open = lambda address: None
sys.exit(magjax_check.main.main(["--serve", *sys.argv[1:]]))
"""


def _ask(port: int, path: str, body: bytes | None = None) -> str:
    """Returns the answer, or where it leads."""
    connection = http.client.HTTPConnection("127.0.0.1", port)
    connection.request("GET" if body is None else "POST", path, body)
    answer = connection.getresponse()
    return answer.getheader("location") or answer.read().decode()


def _cost(server: psutil.Process, port: int, case: str, photo: Path) -> float:
    """Adds a photo as the page does, and returns the CPU seconds that the server took."""
    before = sum(server.cpu_times()[:2])
    number = json.loads(_ask(port, f"{case}files?name=photo{photo.suffix}", photo.read_bytes()))["number"]
    while (file := json.loads(_ask(port, f"{case}status"))["files"][-1])["state"] != "done":
        if file["state"] == "failed":
            raise SystemExit(file["error"])
        time.sleep(0.3)
    _ask(port, f"{case}files/{number}")
    return float(sum(server.cpu_times()[:2]) - before)


def main() -> None:
    """Prints the cost of the first and the last file."""
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("photo", type=Path)
    parser.add_argument("--checks")
    parser.add_argument("--count", type=int, default=30)
    flags = parser.parse_args()
    chosen = [f"--checks={flags.checks}"] if flags.checks else []
    with psutil.Popen([sys.executable, "-c", _SERVE, *chosen], stdout=subprocess.PIPE, text=True) as server:
        try:
            port = int(re.findall(r":(\d+)/", server.stdout.readline())[0])
            _cost(server, port, _ask(port, "/"), flags.photo)
            case = _ask(port, "/")
            costs = [_cost(server, port, case, flags.photo) for _ in range(flags.count)]
        finally:
            server.send_signal(signal.SIGTERM)
    print(f"CPU seconds for the first file: {costs[0]:.2f}; for file {flags.count}: {costs[-1]:.2f}")
    print(
        f"Mean of the first five: {statistics.mean(costs[:5]):.3f}; last: {statistics.mean(costs[-5:]):.3f}"
    )


if __name__ == "__main__":
    main()
