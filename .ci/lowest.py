"""Print each requirement in pyproject.toml, except the `dev` extra's, pinned to its lower bound.

A resolver that is only asked for the lowest versions may pass over a bound in silence. With pins,
a bound that names no release, or that another requirement rules out, fails the install.
"""

import sys
import tomllib
from pathlib import Path

project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
extras = [group for name, group in project["optional-dependencies"].items() if name != "dev"]
for group in [project["dependencies"], *extras]:
    for requirement in group:
        versions, semicolon, marker = requirement.partition(";")
        if versions.startswith("rarecast["):
            continue
        if ">=" not in versions:
            sys.exit(f"{requirement} has no lower bound.")
        print(versions.replace(">=", "==") + semicolon + marker)
