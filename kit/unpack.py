"""Unpacks a kit's wheels and stored programs, once for each build of it."""

import hashlib
import importlib.util
import io
import lzma
import shutil
import tarfile
import zipfile
from pathlib import Path

from kit import ROOT


def identify_build() -> str:
    digest = hashlib.sha256()
    for path in sorted(ROOT.glob("packed/*")):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:12]


def unpack(folder: Path) -> None:
    """Fills its `site` and `programs`. A checkout has nothing packed, and uses its own vmesh."""
    site, done = folder / "site", folder / "unpacked"
    if done.exists():
        return
    shutil.rmtree(site, ignore_errors=True)
    for path in sorted(ROOT.glob("packed/*")):
        if path.name.endswith(".whl.xz"):
            zipfile.ZipFile(io.BytesIO(lzma.decompress(path.read_bytes()))).extractall(site)
        elif path.suffix == ".whl":
            # The machine's own version is the one that its other packages were chosen for.
            if importlib.util.find_spec(path.name.partition("-")[0].lower()) is None:
                zipfile.ZipFile(path).extractall(site)
        else:
            with tarfile.open(path) as archive:
                archive.extractall(folder, filter="data")
    for tool in site.glob("vmesh/bin/*"):
        tool.chmod(0o755)
    done.touch()
