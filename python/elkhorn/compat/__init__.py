"""The interfaces of `tflite_runtime` and pycoral, on top of elkhorn.

`utils`, `adapters` and `pipeline` here are pycoral's modules of the same names.
"""

import os
import sys

from ._delegate import Delegate, load_delegate
from ._interpreter import Interpreter, OpResolverType
from ._signature_runner import SignatureRunner

__all__ = [
    "Delegate",
    "Interpreter",
    "OpResolverType",
    "SignatureRunner",
    "install",
    "load_delegate",
]

_OLD_NAMES = os.path.join(os.path.dirname(__file__), "_old_names")


def install() -> None:
    """From now on, `import tflite_runtime` and `import pycoral` give elkhorn's versions.

    That holds in this process and in those that `multiprocessing` starts, which inherit `sys.path`.
    """
    if _OLD_NAMES in sys.path:
        return
    sys.path.insert(0, _OLD_NAMES)
    for name in list(sys.modules):
        if name.partition(".")[0] in ("tflite_runtime", "pycoral"):
            del sys.modules[name]
