"""Installs the tools that wlrun is measured against."""

import os
import shutil
from pathlib import Path

from slow_disk import run

PACKAGES = "tensorflow-cpu hydra-core mpi4py h5py pandas pillow psutil pyyaml pydftracer==1.0.2"
# No cloud client looks for credentials, and MPI stays on this host.
ENVIRONMENT = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "NO_GCE_CHECK": "true",
    "MPI4PY_MPIABI": "openmpi",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_oob_tcp_if_include": "lo",
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
}


def install_programs(packages: dict[str, str]) -> None:
    """`packages` has the Debian package of each program."""
    missing = [package for program, package in packages.items() if not shutil.which(program)]
    if missing and not shutil.which("apt-get"):
        raise SystemExit(f"please install {', '.join(missing)}")
    if missing:
        sudo = ["sudo"] if os.geteuid() else []
        run(*sudo, "apt-get", "update", "-qq")
        run(*sudo, "env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "install", "-y", "-qq", *missing)


def install_dlio(prefix: Path) -> None:
    if (prefix / "bin/tfrecord2idx").exists():
        return
    if not shutil.which("micromamba"):
        raise SystemExit("please install micromamba, which installs DLIO")
    run("micromamba", "create", "-y", "-p", prefix, "-c", "conda-forge", "python=3.12", "pip", "pytorch-cpu")
    run(prefix / "bin/pip", "install", *PACKAGES.split())
    # DALI cannot be installed from PyPI alone, and is needed only for indexes that nothing here reads.
    run(prefix / "bin/pip", "install", "--no-deps", "dlio-benchmark==2.0.0")
    (prefix / "bin/tfrecord2idx").symlink_to("/bin/true")


def dlio_environment(prefix: Path) -> dict[str, str]:
    return os.environ | ENVIRONMENT | {"PATH": f"{prefix / 'bin'}:{os.environ['PATH']}"}
