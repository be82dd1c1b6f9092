"""Stub wheels that add this environment's site-packages to the path, for set-up without network."""

import sys
import zipfile

from hsimamba_plugin.runtime.environments import ENGINE_PACKAGES


def write_stub_wheel(directory, name, version):
    """Write a wheel of the package `name` that contains only a .pth file."""
    dist_info = f"{name}-{version}.dist-info"
    site_directories = [path for path in sys.path if path.endswith("-packages")]
    with zipfile.ZipFile(directory / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
        wheel.writestr(f"{name}.pth", "\n".join(site_directories))
        wheel.writestr(
            f"{dist_info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}"
        )
        wheel.writestr(f"{dist_info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
        wheel.writestr(f"{dist_info}/RECORD", "")


def write_stub_wheels(directory):
    """Write a stub wheel of each of the engine's packages, tagged as a CPU build."""
    for name in ENGINE_PACKAGES:
        write_stub_wheel(directory, name, "1.0+cpu")
