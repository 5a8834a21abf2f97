"""Rules of the kinds that ttnn's public bug reports have, and a hunt of them that runs in memory."""

import itertools
import random

from devrun.hunt.search import Budget, CaseAnswer, HuntAnswer, Search
from devrun.hunt.space import Space
from devrun.results.signature import Signature

DTYPES = ["bfloat16", "float32", "bfloat8_b"]
SPACE = {"h": range(1, 513), "w": range(1, 513), "c": range(1, 65), "dtype": DTYPES}
HANG, WRONG = Signature("hang"), Signature("fail", "bound")
RULES = [
    "w > 64 and w % 32 == 8",
    "w % 32 != 0",
    "w % 32 == 0",
    "h > 256",
    "h == 1",
    "h == 1 and w > 32",
    "w % 16 == 0 and w % 32 != 0",
    "w % 32 > 16",
    "w % 32 == 31 and dtype == 'float32'",
    "dtype == 'bfloat8_b' and w % 16 != 0",
    "h > 100 and w > 200",
    "h % 32 == 1 and h > 32 and w % 2 == 0",
    "c % 8 != 0 and c > 32",
    "w % 128 == 0",
    "h % 2 == 1 and w % 2 == 1 and c > 1",
    "h * w > 4096",
    "h * w % 32 != 0 and c > 16",
    "h == w and h > 32",
    "h > w",
    "w > 64 and w < 100",
    "w % 7 == 3 and w > 150",
    "h > 32 and w > 32 and c > 32 and dtype == 'float32'",
    "(w + 31) // 32 % 2 == 1 and w > 64",
    "c == 3 and h > 224",
]


def predicate(rule):
    return eval(f"lambda h, w, c, dtype: {rule}")


def truly_smallest(rule):
    """By trying every case in order. A parameter that the rule does not name has only its first value."""
    names, fails = compile(rule, "", "eval").co_names, predicate(rule)
    choices = [values if name in names else values[:1] for name, values in SPACE.items()]
    return dict(zip(SPACE, next(case for case in itertools.product(*choices) if fails(*case)), strict=True))


class InMemory:
    """`bug(case, earlier cases of this process)` gives a signature, an HuntAnswer, or something false for a pass."""

    def __init__(self, space, bug):
        self.space, self.bug, self.process, self.earlier, self.failures = space, bug, 1, [], []

    def run(self, point):
        case = self.space.case(point)
        found = self.bug(case, self.earlier)
        self.earlier.append(case)
        if not isinstance(found, Signature):
            return CaseAnswer(found or HuntAnswer.PASSED, self.process)
        self.failures.append(case)
        result = CaseAnswer(HuntAnswer.FAILED, self.process, found)
        if found.ends_the_run:
            self.restart()
        return result

    def restart(self, only_if_old=False):
        if not only_if_old:
            self.process, self.earlier = self.process + 1, []


def hunt(bug, seed=0, cases=300, space=SPACE, **budget):
    described = {
        name: {"start": each.start, "stop": each.stop, "step": each.step} if isinstance(each, range) else each
        for name, each in space.items()
    }
    search = Search(Space(described), seed, Budget(cases, **budget))
    search.runner = InMemory(search.space, bug)
    return search


def planted(rule, signature=HANG, rate=1, seed=0):
    fails, rng = predicate(rule), random.Random(seed)
    return lambda case, _: fails(**case) and rng.random() < rate and signature
