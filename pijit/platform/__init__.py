"""All that depends on the processor, the system or its C library."""

import os
import sys

IS_LINUX, IS_MACOS, IS_WINDOWS = (sys.platform == name for name in ("linux", "darwin", "win32"))
LONG_BYTES = 4 if IS_WINDOWS else 8  # of C's `long`
ABI_FLAGS: str = getattr(sys, "winver" if IS_WINDOWS else "abiflags", "")  # with a `t` if the build has no GIL

if IS_WINDOWS:
    USER_CACHES = os.environ.get("LOCALAPPDATA") or "~/AppData/Local"
else:
    USER_CACHES = "~/Library/Caches" if IS_MACOS else "~/.cache"
