"""`muster explain` on logs of 1 GB, each with its cause on the last line."""

import json
import random
import string
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks.contest import Target, require
from tests.support.usage import metered

SIZE, SECONDS, MEGABYTES = 10**9, 30, 200
CAUSE = b"gpu07:71:92 [3] NCCL WARN Call to ibv_reg_mr failed with error Cannot allocate memory\n"

dice = random.Random(1)
VOCABULARY = ["".join(dice.choices(string.ascii_lowercase, k=dice.randint(2, 9))) for _ in range(20_000)]


def training(n: int) -> str:
    return f"[rank{n % 64}]: step {n} | loss {dice.random():.4f} | lr 3.0e-04 | top-1 error {n % 97}.2\n"


def nccl(n: int) -> str:
    return (
        f"gpu{n % 8:02}:71:92 [{n % 8}] NCCL INFO AllReduce: opCount {n:x} buff {dice.getrandbits(47):#x} "
        f"count 262144 datatype 7 op 0 root 0 comm {dice.getrandbits(47):#x} [nranks=64]\n"
    )


def bars(n: int) -> str:
    return f"\r\x1b[32mEpoch 3\x1b[0m: {n % 100}%|████▌     | {n}/90000 [00:10<00:12, 4.41it/s, loss=0.52]"


def prose(_: int) -> str:
    return f"sample: {' '.join(dice.choices(VOCABULARY, k=14))}\n"


def errors(n: int) -> str:
    lines = ("Traceback (most recent call last):", '  File "train.py", line 9', "OSError: Broken pipe")
    return "".join(f"[rank{n % 64}]: {line}\n" for line in lines)


def measure(line: Callable[[int], str], log: Path) -> Iterator[Target]:
    # Far larger than a block, so that the reader gains nothing from the repetition.
    piece = "".join(map(line, range(40_000))).encode()
    with log.open("wb") as file:
        file.writelines([piece] * (SIZE // len(piece) + 1) + [b"\n", CAUSE])
    with metered([sys.executable, "-m", "muster", "explain", "--json", log]) as child:
        found = [finding["id"] for finding in json.load(child.stdout)["findings"]]
    require(found[:1] == ["memlock-limit"], f"In the {line.__name__} log, explain found {found}.")
    # CPU time, because it is one thread that never waits, and a busy machine stretches only the other.
    yield Target(f"{line.__name__}, seconds of CPU", child.cpu_seconds, at_most=SECONDS)
    yield Target(f"{line.__name__}, MB", child.megabytes, at_most=MEGABYTES)


def run(folder: Path, rounds: int) -> Iterator[Target]:
    """Once each, whatever `rounds` says: there is no contender."""
    for kind in (training, nccl, bars, prose, errors):
        yield from measure(kind, folder / "job.log")
