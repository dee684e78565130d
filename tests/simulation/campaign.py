"""Run many seeds, and report what happened in them. Or replay one, with its whole log.

python -m tests.simulation.campaign --seeds 5000
python -m tests.simulation.campaign --replay 1234
"""

import argparse
import os
import secrets
import signal
import sys
import time
import traceback
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from typing import NamedTuple

from tests.harness.simulation.trial import run_trial
from tests.harness.simulation.world import World

PROGRESS_EVERY = 100
MAX_CPU_S = 20


class Result(NamedTuple):
    seed: int
    counts: Counter
    cpu_s: float
    failure: str | None


def give_up(*_):
    raise RuntimeError(f"the seed has used {MAX_CPU_S} CPU seconds: something spins")


def try_seed(seed):
    world, failure, started_s = World(seed), None, time.process_time()
    signal.signal(signal.SIGVTALRM, give_up)
    signal.setitimer(signal.ITIMER_VIRTUAL, MAX_CPU_S)
    try:
        run_trial(world)
    except Exception as error:
        place = traceback.extract_tb(error.__traceback__)[-1:]
        where = "".join(f" ({os.path.basename(at.filename)}:{at.lineno})" for at in place)
        failure = f"{type(error).__name__}: {' '.join(str(error).splitlines()[:2])}{where}"
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    world.counts["simulated seconds"] = round(world.now_ms / 1000)
    return Result(seed, world.counts, time.process_time() - started_s, failure)


def try_seeds(seeds, processes):
    if processes == 1:
        yield from map(try_seed, seeds)
    else:
        with ProcessPoolExecutor(processes) as pool:
            yield from pool.map(try_seed, seeds)


def fresh_seed():
    """Seeds that have passed once find little, so each campaign starts where none has."""
    return secrets.randbelow(10**15)


def campaign(seeds, processes):
    """Returns the seeds that failed."""
    print(f"Running seeds {seeds[0]} to {seeds[-1]}", flush=True)
    counts, failed, cpu_s = Counter(), [], 0
    for done, result in enumerate(try_seeds(seeds, processes), 1):
        counts += result.counts
        cpu_s += result.cpu_s
        if result.failure is not None:
            failed.append(result.seed)
            print(f"Seed {result.seed}: {result.failure}", flush=True)
        if done % PROGRESS_EVERY == 0:
            print(f"{done} of {len(seeds)} seeds run, {len(failed)} failed", flush=True)
    print(f"\n{'':40}{'in all':>10}{'a seed':>10}")
    for event, count in sorted(counts.items(), key=lambda item: item[0].lower()):
        print(f"{event:40}{count:10}{count / len(seeds):10.2f}")
    print(f"{'CPU seconds':40}{cpu_s:10.0f}{cpu_s / len(seeds):10.2f}")
    print(f"\nSeeds {seeds[0]} to {seeds[-1]}: {len(failed)} of {len(seeds)} failed.")
    if failed:
        print(f"To see one: python -m tests.simulation.campaign --replay {failed[0]}")
    return failed


def replay(seed):
    world = World(seed)
    try:
        trace = run_trial(world)
    finally:
        print(*world.lines, sep="\n", flush=True)
    print(f"Seed {seed} is clean. Its trace is {trace}")


def positive(text):
    if (number := int(text)) < 1:
        raise argparse.ArgumentTypeError("it must be at least 1")
    return number


def main(arguments=None):
    parser = argparse.ArgumentParser(
        prog="python -m tests.simulation.campaign", description=__doc__.splitlines()[0]
    )
    parser.add_argument("--seeds", type=positive, default=1000, help="how many (%(default)s)")
    parser.add_argument("--first", type=int, default=fresh_seed(), help="the default is a new one")
    parser.add_argument("--processes", type=positive, help="the default is one for each core")
    parser.add_argument("--replay", type=int, metavar="SEED", help="run this seed alone")
    options = parser.parse_args(arguments)
    if options.replay is not None:
        replay(options.replay)
        return 0
    seeds = range(options.first, options.first + options.seeds)
    return 1 if campaign(seeds, options.processes) else 0


if __name__ == "__main__":
    sys.exit(main())
