"""Adds `pijit.pth`, through which `PIJIT_AUTO=1` reaches any program. `pyproject.toml` cannot place such a file."""

from pathlib import Path

from setuptools import setup
from setuptools.command.build_py import build_py

# Python runs this line at every start, so it imports nothing unless the variable is set.
LINE = (
    'import os, sys; os.environ.get("PIJIT_AUTO", "") in ("", "0") or sys.flags.isolated '
    'or __import__("pijit.cli.auto").cli.auto.switch_on()\n'
)


class BuildWithSwitch(build_py):
    def run(self) -> None:
        super().run()
        # An editable wheel takes nothing from the build folder.
        folder = self.get_finalized_command("install").install_lib if self.editable_mode else self.build_lib
        Path(folder, "pijit.pth").write_text(LINE)


setup(cmdclass={"build_py": BuildWithSwitch})
