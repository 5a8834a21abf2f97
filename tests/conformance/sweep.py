"""Holds the reference's entries to a device, over formats, fidelities and seeds.

    devrun --simulator LIB -- python tests/conformance/sweep.py [--formats ...] [--fidelities] [--seeds N] [GLOB...]

Prints a line for each sample, with the worst of its seeds. A simulator that stops ends its process, so the samples run
in a child, which is replaced. The sweep fails if a result is wrong.
"""

import argparse
import fnmatch
import itertools
import multiprocessing
import os
import pickle
import sys
from collections import Counter
from pathlib import Path

import torch

from devrun.reference import Answer, Drawn, Format, Sample, entries, judge
from devrun.reference.families.unary import UNARY
from devrun.reference.precision import FIDELITIES
from devrun.reference.sampling import operation_of, run_sample

import ttnn

STUCK_AFTER_S = 120


def every_value():
    """Of bfloat16. The built-in simulator is slow, and gets those from 2**-9 to 2**7 in size."""
    values = torch.arange(-(2**15), 2**15, dtype=torch.int16).view(torch.bfloat16).float().nan_to_num(0, 0, 0)
    if not os.environ.get("DEVRUN_VARIANT", "").startswith("ttsim"):
        values = values[(values.abs() >= 2**-9) & (values.abs() < 2**7)]
    return Drawn((len(values) // 64, 64), then=lambda like: values.view(like.shape))


def trials(options):
    for held_as, entry in itertools.product(options.formats, entries()):
        if not operation_of(ttnn, entry.name):
            continue
        for index, sample in enumerate(entry.samples):
            name = f"{entry.name.removeprefix('ttnn.')}-{index}-{held_as.name.lower()}"
            if options.every_value:
                if entry.name.removeprefix("ttnn.") in UNARY:
                    whole = Sample(every_value(), *sample.args[1:], **sample.kwargs)
                    yield f"{name}-every", entry.name, whole, held_as, None
            elif not options.fidelities:
                if held_as is Format.BFLOAT16 or sample.takes_any_format:
                    yield name, entry.name, sample, held_as, None
            elif index == 0 and entry.precision_keyword:
                for fidelity, wide in itertools.product(FIDELITIES, (False, True)):
                    precision = entry.precision_keyword, fidelity, wide
                    yield f"{name}-{fidelity}{'-fp32' * wide}", entry.name, sample, held_as, precision


def work(waiting, options, pipe):
    os.environ.pop("DEVRUN_EVENTS", None)  # or a stop of the simulator would end the whole sweep
    device = ttnn.open_device(device_id=0, l1_small_size=32768)
    for name, op, sample, held_as, precision in waiting:
        more = {}
        if precision:
            keyword, fidelity, wide = precision
            more[keyword] = ttnn.WormholeComputeKernelConfig(
                math_fidelity=getattr(ttnn.MathFidelity, fidelity), fp32_dest_acc_en=wide, math_approx_mode=not wide
            )
        try:
            runs = [run_sample(ttnn, device, op, sample, held_as, seed, **more) for seed in range(options.seeds)]
        except (RuntimeError, TypeError) as error:
            pipe.send(("refused", " ".join(str(error).partition("backtrace")[0].split())[:400]))
            continue
        if options.keep:
            (options.keep / f"{name}.pickle").write_bytes(pickle.dumps(runs))
        worst = max((judge(*run) for run in runs), key=lambda each: (list(Answer).index(each.answer), each.share))
        pipe.send((worst.answer.value, worst.text.replace("\n", "; ")))
    ttnn.close_device(device)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("globs", nargs="*", default=["*"])
    parser.add_argument("--formats", type=lambda text: [Format[each.upper()] for each in text.split(",")])
    parser.add_argument("--fidelities", action="store_true", help="each fidelity, with both accumulators")
    parser.add_argument("--every-value", action="store_true", help="the functions of one tensor, on all of bfloat16")
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--keep", type=Path, help="a folder for each call and its results")
    parser.set_defaults(formats=[Format.BFLOAT16])
    options = parser.parse_args()
    waiting = [each for each in trials(options) if any(fnmatch.fnmatch(each[0], glob) for glob in options.globs)]
    answers = Counter()
    while waiting:
        ours, theirs = multiprocessing.Pipe(duplex=False)
        child = multiprocessing.get_context("fork").Process(target=work, args=(waiting, options, theirs))
        child.start()
        theirs.close()
        answer = ""
        while waiting and answer not in ("stopped", "stuck"):
            try:
                answer, text = ours.recv() if ours.poll(STUCK_AFTER_S) else ("stuck", "")
            except EOFError:
                answer, text = "stopped", ""
            answers[answer] += 1
            print(f"{answer:11}{waiting.pop(0)[0]}: {text}", flush=True)
        child.join(10)
        child.kill()
    print(dict(answers))
    sys.exit(not answers[Answer.RIGHT.value] or answers[Answer.WRONG.value] > 0)


if __name__ == "__main__":
    main()
