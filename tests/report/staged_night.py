"""Real nights of a small suite on staged cards: a hung kernel, a wrong result, a slowdown and a fix on the last.

`python tests/report/staged_night.py FOLDER NIGHTS` makes the night that docs/images/report.png shows.
"""

import os
import subprocess
import sys
import time
from pathlib import Path

TESTS = Path(__file__).resolve().parents[1]

SUITE = """
target = "card"
stall = 0.5

[[command]]
name = "maxpool"
run = ["python", "maxpool.py"]

[[command]]
name = "conv"
run = ["python", "conv.py"]

[[command]]
name = "gather"
run = ["python", "gather.py"]
"""

SCRIPTS = {
    "conv.py": """
import json, os, random
night, bad = int(os.environ["NIGHT"]), os.environ["MOOD"] == "bad"
for case, ms in {"3x3_64": 0.412, "3x3_128": 0.93, "1x1_256": 0.187, "7x7_stem": 2.31}.items():
    ms *= random.Random(f"{case} {night}").gauss(1, 0.008) * (1.19 if bad and case == "3x3_128" else 1)
    ms *= 1.1 if case == "3x3_128" and night >= int(os.environ["STEP"]) else 1
    print(json.dumps({"case": case, "ms_kernel": round(ms, 4), "max_err_kernel": 0.0039}))
""",
    "gather.py": """
import os, sys
sys.exit("IndexError: index 64 is out of range" if os.environ["MOOD"] == "before" else 0)
""",
    "maxpool.py": """
import os, time
from support import runtime
def scene(number):
    stuck = [(x, y) for x in (5, 6, 7) for y in (2, 3)]
    states = {False: ("  GW,   W,   W,   W,   W", "D"), True: (" NTW,CRBW,   W,   W,   W", "G")}
    return "".join(runtime.record(x, y, *states[(x, y) in stuck]) for x in range(8) for y in range(8))
if os.environ["MOOD"] == "bad":
    runtime.watch(scene)
    time.sleep(1000)
""",
    "maximum.py": """
from devrun.probe import Input, Probe, Trial
import ttnn

def model(a, b):
    result = a.clip(b, None)
    result[96:, 128:] *= 1.5
    return result

def setup(device, case):
    return Trial(inputs=[Input((128, 256))] * 2, kernel=ttnn.maximum, model=model)

Probe(lambda args: [{"case": "128x256"}], setup).main()
""",
}


def run_nights(host, good_nights):
    """Returns the folders of the last green night and of the red one, and the red one's process."""
    folder = host.folder
    for name, text in {"nightly.toml": SUITE, **SCRIPTS}.items():
        (folder / name).write_text(text)
    host.add_program("python", f'exec "{sys.executable}" "$@"')
    paths = os.pathsep.join(map(str, (TESTS, TESTS.parent / "lib/devrun/emu/site")))
    step = good_nights // 2
    git = ["git", "-C", folder, "-c", "user.name=nightly", "-c", "user.email=nightly@example.org"]
    subprocess.run([*git, "init", "-q"], check=True)
    for number, mood in enumerate([*["good"] * good_nights, "before", "bad"]):
        subprocess.run([*git, "commit", "-q", "--allow-empty", "-m", f"night {number}"], check=True)
        if mood == "bad":
            (folder / "nightly.toml").write_text(f'{SUITE}[[probe]]\npath = "maximum.py"\nstall = 60\n')
            for version in host.root.glob("sys/class/tenstorrent/*/tt_fw_bundle_ver"):
                version.write_text("19.3.0.0\n")
        # Nights are ordered by their start, in whole seconds.
        time.sleep(-time.time() % 1)
        env = {"NIGHT": number, "MOOD": mood, "STEP": step, "PYTHONPATH": paths}
        done = host.devrun("suite", "nightly.toml", env=env)
        if number == step:
            reason = "fp32 accumulation, for accuracy"
            host.devrun("gate", "logs/latest", "--baseline", "logs/history/nightly", "--accept", "--reason", reason)
        if mood == "good":
            green = (folder / "logs/latest").resolve()
    return green, (folder / "logs/latest").resolve(), done


if __name__ == "__main__":
    sys.path.insert(0, str(TESTS))
    from support.cards import Host

    print(*run_nights(Host(Path(sys.argv[1]).absolute(), cards=2), int(sys.argv[2]))[:2], sep="\n")
