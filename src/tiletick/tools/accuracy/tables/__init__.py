"""Which function predicts the rows of which file. A new kind of measurement is one function and one line here."""

from fnmatch import fnmatch
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

from tiletick.tools.accuracy.rows import Predictor


class Kind(NamedTuple):
    pattern: str
    function: str
    sample: int | None = None
    """How many of a long table's rows are predicted, unless all are asked for."""

    @property
    def predictor(self) -> Predictor:
        module, name = self.function.split(".")
        function: Predictor = getattr(import_module(f"{__name__}.{module}"), name)
        return function


KINDS = (
    Kind("instr_vector*.csv", "ascend_instructions.vector"),
    Kind("instr_misc*.csv", "ascend_instructions.bank_conflict"),
    Kind("instr_mmad*.csv", "ascend_instructions.mmad"),
    Kind("instr_dma*.csv", "ascend_instructions.transfer"),
    Kind("kernels_micro*.csv", "ascend_kernels.micro"),
    Kind("kernels_ascendc*.csv", "ascend_kernels.ladder"),
    Kind("kernels_triton*.csv", "ascend_triton.kernel"),
    Kind("kernels_library*.csv", "ascend_library.operator"),
    Kind("iluvatar_fft*.csv", "iluvatar.example"),
    Kind("iluvatar_topk*.csv", "iluvatar.example"),
    Kind("iluvatar_other*.csv", "iluvatar.rate"),
    Kind("noc-traces/index.csv", "tenstorrent_noc.trace"),
    Kind("data_movement_*.csv", "tenstorrent_noc.sweep", sample=400),
    Kind("multicast_schemes*.csv", "tenstorrent_noc.multicast_scheme"),
    Kind("dram_bandwidth_*.csv", "tenstorrent_noc.dram_bandwidth"),
    Kind("gemm_tuned*.csv", "tenstorrent_gemm.gemm"),
    Kind("llama-cpp-cann*.csv", "llama_cpp.speed"),
)
PEER = "peer_tilesim*.csv"
NOT_MEASUREMENTS = {
    PEER: "tilesim's predictions",
    "chips.csv": "specifications",
    "model_parameters.csv": "other models' constants",
    "instr_camodel.csv": "from the vendor's simulator",
    "ascend_optimisation_reports.csv": "its rows state no chip or shape",
}


def kind_of(file: Path) -> Kind | None:
    return next((kind for kind in KINDS if Path(str(file.absolute()).lower()).match(kind.pattern)), None)


def why_unscored(file: Path) -> str:
    reasons = (reason for pattern, reason in NOT_MEASUREMENTS.items() if fnmatch(file.name.lower(), pattern))
    return next(reasons, "not a kind of table that is known")
