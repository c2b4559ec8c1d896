"""Who holds the GPUs, on which CPUs, and for which job. It needs no scheduler and no privilege."""

from topowatch_agent.jobs.holders import Holder, gpu_holders
from topowatch_agent.jobs.observe import observe_jobs
from topowatch_agent.jobs.processes import Processes

__all__ = ["Holder", "Processes", "gpu_holders", "observe_jobs"]
