"""Says which processors and systems pijit makes native code for."""

import os
import sys

SUPPORTED = "Linux on x86-64"


def is_supported() -> bool:
    return sys.platform == "linux" and os.uname().machine == "x86_64"
