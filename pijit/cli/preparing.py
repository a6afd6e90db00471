"""`--prepare`: lifts the budget for one run of the program, and leaves in the store all that pays."""

import os

from pijit.cache import registry
from pijit.cache.armed import gate_of
from pijit.cli.ending import at_exit
from pijit.cli.request import Mistake, Request
from pijit.codegen.region import Region
from pijit.engine import back_ends, installing, stored
from pijit.options import Options
from pijit.runtime import turn
from pijit.runtime.disk import Disk
from pijit.store import catalogue

_STANDARD_ERROR = 2


def _show(text: str) -> None:
    """The program may have replaced `sys.stderr`, and a log wants none of this."""
    if os.isatty(_STANDARD_ERROR):
        os.write(_STANDARD_ERROR, f"pijit: {text}\n".encode(errors="backslashreplace"))


def _name_of(region: Region) -> str:
    listing, pc = gate_of(region).armed.listing, gate_of(region).pc
    return f"{listing.code.co_qualname} ({os.path.basename(listing.code.co_filename)}:{listing.line(pc)})"


def _show_installed(region: Region) -> None:
    if region.item in stored.WRITTEN:
        _show(f"compiled {_name_of(region)} in {region.account.seconds:.1f} s")
    else:
        _show(f"{'found' if region.item else 'cannot store'} {_name_of(region)}")


def _finish(options: Options) -> None:
    """No later run is to start with a draft."""
    from pijit.engine import optimising

    regions = [region for armed in registry.all_armed() for region in armed.regions if region.item and region.work]
    for region in regions:
        if region.is_draft:
            _show(f"optimising {_name_of(region)}")
            turn.when_free(optimising.improve, region)
    _show(f"{len(regions)} region{'s' * (len(regions) != 1)} ready in {Disk(options.cache_dir).folder}")


def check(options: Options) -> None:
    if options.disable or not back_ends.is_native(options):
        raise Mistake("--prepare stores native code, which needs llvmlite and a --jit-level above O0")
    if not catalogue.setting_of(options):
        raise Mistake("--prepare cannot store code under these options, or unless pijit is installed in a folder")
    disk = Disk(options.cache_dir)
    try:
        if not os.access(disk.section("", make=True), os.W_OK):
            raise PermissionError(13, "it is read-only", disk.folder)
    except OSError as error:
        raise Mistake(f"--prepare cannot write to {error.filename}: {error.strerror}") from None


def begin(request: Request, options: Options) -> None:
    """The hook lifts the budget, since workers have to do that too."""
    installing.LISTENERS.append(_show_installed)
    at_exit(request, lambda: _finish(options))
