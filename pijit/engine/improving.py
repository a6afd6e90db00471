"""Optimises a region's machine code, here or in a snapshot, and brings the store up to date."""

from pijit.cache.armed import gate_of
from pijit.codegen.native import availability
from pijit.codegen.native.region import NativeRegion
from pijit.codegen.region import Region
from pijit.engine.deliveries import Outcome, Report
from pijit.store import parcels
from pijit.store.catalogue import catalogue_of


def improve(region: Region, report: Report | None) -> None:
    if not (isinstance(region, NativeRegion) and availability.is_ready()):
        return
    from pijit.codegen.native import generating

    options = gate_of(region).armed.options
    code = generating.improved(region.code, region.hot_plans(), options)
    flat, disk = parcels.flattened(code), catalogue_of(options.cache_dir).disk
    report(Outcome.IMPROVED, flat) if report else region.link(code)
    if region.item is not None and (data := disk.read(region.item.file)):
        disk.write(region.item.file, parcels.from_bytes(data)._replace(code=flat).to_bytes())
