"""Run one rank bound to the CPUs and the NIC nearest to its GPU, within the job's allocation.

Put it between srun, mpirun or `torchrun --no-python` and your program. Where the CPUs cannot be chosen, it says why
on standard error and runs the program on those that the launcher gave it.
"""

import argparse
import os
import signal
import sys
from contextlib import suppress

from topowatch.classify import classify
from topowatch.cpulist import format_cpulist
from topowatch.errors import InputError
from topowatch.formats.sysfs.files import integer
from topowatch.inventory import Processors
from topowatch.placement.groups import visible_gpus
from topowatch.placement.launch import Launch, allocation_of, count_in, launch_of
from topowatch.placement.nics import nearest_nics, nic_variables
from topowatch.placement.rank import Seats, cpus_for, seats_of
from topowatch_cli.local import local_inventory

EXAMPLE = "srun -n4 --gpus-per-task=1 topowatch exec -- python train.py"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--verbose", action="store_true", help="print the rank's GPU, CPUs and NIC on standard error")
    parser.add_argument("command", nargs=argparse.REMAINDER, metavar="-- COMMAND", help="the program and its arguments")


def run(args: argparse.Namespace) -> int:
    command = args.command[1:] if args.command[:1] == ["--"] else args.command
    if not command or not command[0]:
        raise InputError("name the program to run, as in: topowatch exec -- python train.py")
    launch, environ = launch_of(os.environ), dict(os.environ)
    try:
        inventory = local_inventory()
        topology = classify(inventory, judge=False)
        seats = seats_of(topology, visible_gpus(topology, environ), launch, environ)
        gpus = [seats.gpus[seat].name for seat in seats.own]
        nearest = nearest_nics(topology)
        variables = nic_variables([nearest[gpu] for gpu in gpus if gpu in nearest])
        environ = variables | environ | {"TOPOWATCH_GPUS": ",".join(gpus)}
        os.sched_setaffinity(0, _cpus(seats, inventory.processors, launch))
        if args.verbose:
            settings = "".join(f", {name}={environ[name]}" for name in variables)
            _say(launch, f"{','.join(gpus)}, CPUs {format_cpulist(os.sched_getaffinity(0))}{settings}")
    except (InputError, OSError) as error:
        _say(launch, f"CPUs left as they are: {error}")
    # Python ignores these two, and a program would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    try:
        os.execvpe(command[0], command, environ)
    except OSError as error:
        raise InputError(f"cannot run {command[0]}: {error.strerror}") from None


def _cpus(seats: Seats, processors: Processors | None, launch: Launch) -> frozenset[int]:
    own = parents = frozenset(os.sched_getaffinity(0))
    with suppress(OSError):
        parents = frozenset(os.sched_getaffinity(os.getppid()))
    wanted = max(count_in(os.environ, "OMP_NUM_THREADS") or 1, _cpus_per_task(launch))
    return cpus_for(seats, processors, allocation_of(launch, os.environ, own, parents), wanted, _core_of)


def _cpus_per_task(launch: Launch) -> int:
    return (count_in(os.environ, "SLURM_CPUS_PER_TASK") or 1) if launch.launcher in ("srun", None) else 1


def _core_of(cpu: int) -> int:
    first_sibling = integer(f"/sys/devices/system/cpu/cpu{cpu}/topology", "thread_siblings_list")
    return cpu if first_sibling is None else first_sibling


def _say(launch: Launch, message: str) -> None:
    sys.stderr.write(f"topowatch: local rank {launch.rank}: {message}\n")
    sys.stderr.flush()
