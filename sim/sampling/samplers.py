"""Which sampler suits a launch."""

from tiletick.sim.engine.sampler import Sampler
from tiletick.sim.engine.thread import Run
from tiletick.sim.ir.control import program_loop
from tiletick.sim.sampling.blocks import BlockSampler
from tiletick.sim.sampling.long_loop import long_loop
from tiletick.sim.sampling.plan import Sampling
from tiletick.sim.sampling.waves import WaveSampler


def choose_sampler(sampling: Sampling, run: Run, width: int) -> Sampler:
    """The programs to sample are the blocks or, if all run at once, the iterations of their outer loop."""
    launch, streams = run.launch, run.launch.kernel.streams
    if launch.folding:
        loops = [loop for stream in streams if (loop := program_loop(stream.body.entry))]
        return WaveSampler(run, sampling, loops, 1) if len(loops) == len(streams) else Sampler()
    if width < launch.blocks:
        return BlockSampler(run, sampling, width)
    if run.values or launch.library or [stream.copies for stream in streams] != [1]:
        return Sampler()
    if sampling.sync_choices and (outer := long_loop(streams[0].body, sampling.sync_choices)):
        run.sampled_loops[outer.op] = outer.inductions
        return WaveSampler(run, sampling, [outer.op], outer.period)
    return Sampler()
