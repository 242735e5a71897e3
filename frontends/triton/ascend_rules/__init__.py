"""What Triton-Ascend 3.6 refuses before it compiles a kernel: some types, and launch options that it does not know.

Our own compiler refuses the same for an Ascend target, so that a kernel which passes here also compiles there.
tests/triton_host/test_ascend_rules.py holds the tables to the installed release.
"""

from tiletick.frontends.triton.ascend_rules.dtypes import ASCEND_TYPES, RefusedType
from tiletick.frontends.triton.ascend_rules.options import KNOWN_OPTIONS, RefusedOption, require_known_options

__all__ = ["ASCEND_TYPES", "KNOWN_OPTIONS", "RefusedOption", "RefusedType", "require_known_options"]
