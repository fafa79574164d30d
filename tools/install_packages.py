"""Usage: install_packages.py PREFIX PACKAGE...

Installs conda-forge packages with py-rattler, for a machine that has no micromamba, mamba or conda.
"""

import asyncio
import sys
from pathlib import Path

from rattler import MatchSpec, PrefixRecord, VirtualPackage, install, solve


async def install_packages(prefix: Path, packages: list[str]) -> None:
    installed = [PrefixRecord.from_path(path) for path in prefix.glob("conda-meta/*.json")]
    print("Resolving packages from conda-forge", flush=True)
    records = await solve(
        ["conda-forge"],
        # Whatever is not asked for would be removed.
        [MatchSpec(spec, strict=False) for spec in packages + [record.name.normalized for record in installed]],
        locked_packages=installed,
        virtual_packages=VirtualPackage.detect(),
    )
    megabytes = sum(record.size or 0 for record in records) / 1e6
    print(f"Installing {len(records)} packages, {megabytes:.0f} MB in all", flush=True)
    await install(records, prefix, installed_packages=installed, execute_link_scripts=True)
    # By this file micromamba and conda know an environment, should one of them be installed later.
    (prefix / "conda-meta" / "history").touch()


if __name__ == "__main__":
    asyncio.run(install_packages(Path(sys.argv[1]), sys.argv[2:]))
