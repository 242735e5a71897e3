from tiletick.traces.intervals import Spans

__all__ = ["Spans"]
