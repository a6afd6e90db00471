"""`pijit cache`: says what the store holds."""

from pijit.runtime.disk import Disk
from pijit.store.catalogue import MAIN, Catalogue


def _describe(cache: Disk, sizes: dict[str, int]) -> str:
    if cache.folder is None:
        return "the disk cache is off"
    return f"{cache.folder}: {len(sizes)} file{'s' * (len(sizes) != 1)}, {sum(sizes.values()) / 2**20:.1f} MiB"


def _list_modules(cache: Disk, sizes: dict[str, int]) -> list[str]:
    store, lines = Catalogue(cache.folder), []
    for section in sorted(store.sections()):
        items = [item for found in store.functions(section).values() for item in found]
        names = sorted({item.function.replace("-", "") for item in items if not item.is_verdict})
        entries, verdicts = (sum(item.is_verdict is wanted for item in items) for wanted in (False, True))
        counts = [f"{entries} region{'s' * (entries != 1)}", *[f"{verdicts} left plain"] * bool(verdicts)]
        size = sum(sizes.get(item.file, 0) for item in items) / 1024
        module = f"{MAIN} ({section[len(MAIN) + 1 :]})" if section.startswith(MAIN + "-") else section
        if items:
            lines.append(f"  {module}: {', '.join(counts)}, {size:.0f} KiB" + f": {', '.join(names)}" * bool(names))
    return lines


def report(folder: str | None, clears: bool) -> list[str]:
    """Give a line for the whole store, and one for each module."""
    cache = Disk(folder)
    if clears and folder is not None:
        cache.trim(0)
    sizes = cache.sizes()
    return [_describe(cache, sizes), *_list_modules(cache, sizes)]
