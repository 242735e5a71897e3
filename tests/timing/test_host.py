"""A host and its streams, against the recurrence of an in-order queue."""

import random

import pytest

from tiletick.sim.engine.host import Host, microseconds, ticks


@pytest.mark.parametrize("seed", range(20))
def test_kernels_start_once_launched_and_their_stream_is_free(seed):
    draw, host = random.Random(seed), Host()
    gaps = [draw.randrange(4) for _ in range(draw.randint(1, 3))]
    streams = [host.add_stream(gap) for gap in gaps]
    kernels, expected = [], []

    def program():
        now, free = 0, [0] * len(streams)
        for _ in range(60):
            which, cost, duration = draw.randrange(len(streams)), draw.randrange(8), draw.randrange(15)
            if draw.random() < 0.15:
                yield from host.synchronous(duration)
                now = max(now, *free) + duration
                free = [now] * len(streams)
            else:
                yield host.work(cost)
                kernels.append(streams[which].launch(duration))
                now, ready = now + cost, free[which] + gaps[which]
                expected.append((max(now, ready), max(now - ready, 0)))
                free[which] = max(now, ready) + duration
            assert host.now == now

    host.run(program())
    assert len(kernels) > 30
    assert [(kernel.start, kernel.starved) for kernel in kernels] == expected


def test_a_long_run_does_not_drift():
    host = Host()
    host.run(host.work(ticks(0.1)) for _ in range(1000))
    assert microseconds(host.now) == 100
