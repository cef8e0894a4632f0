"""Packages with the vendors' names, versions and dependencies, and next to nothing in them.

A DKMS package has a module of three lines, which is really built. Those with nvidia-smi have smi.py.
"""

from dataclasses import dataclass, field, replace
from pathlib import Path

_SMI = Path(__file__).with_name("smi.py").read_text()
_NVIDIA = "NVIDIA <cudatools@nvidia.com>"
_UBUNTU = "Ubuntu Core Developers <ubuntu-devel-discuss@lists.ubuntu.com>"
_MODULE = '#include <linux/module.h>\nMODULE_VERSION("{}");\nMODULE_LICENSE("{}");\n'
_DKMS_CONF = """\
PACKAGE_NAME=nvidia
PACKAGE_VERSION={}
BUILT_MODULE_NAME=nvidia
DEST_MODULE_LOCATION=/updates
AUTOINSTALL=yes
"""
# While this file exists on the node, no module compiles.
SPOILER = "/usr/src/spoiler.h"
_SPOILT = f'#if __has_include("{SPOILER}")\n#include "{SPOILER}"\n#endif\n'
_UNIT = "[Service]\nType=oneshot\nRemainAfterExit=yes\n{}\n[Install]\nWantedBy=multi-user.target\n"


@dataclass
class Deb:
    name: str
    version: str
    control: dict = field(default_factory=dict)
    files: dict = field(default_factory=dict)  # by path. One that starts with #! is executable
    component: str = "main"


def _unit(name, *commands):
    return {f"lib/systemd/system/{name}.service": _UNIT.format("\n".join(f"ExecStart={c}" for c in commands))}


def _smi(release):
    return {"usr/bin/nvidia-smi": _SMI.replace("@VERSION@", release)}


def _source(release, is_open):
    folder = f"usr/src/nvidia-{release}"
    return {
        f"{folder}/nvidia.c": _MODULE.format(release, "Dual MIT/GPL" if is_open else "NVIDIA") + _SPOILT,
        f"{folder}/Makefile": "obj-m := nvidia.o\n",
        f"{folder}/dkms.conf": _DKMS_CONF.format(release),
        "DEBIAN/postinst": f"#!/bin/sh\nexec /usr/lib/dkms/common.postinst nvidia {release} /usr/share/x\n",
        "DEBIAN/prerm": f"#!/bin/sh\ndkms remove nvidia/{release} --all || true\n",
    }


def _fabric_manager(release):
    """Like the real one, it starts only beside a driver of its own version."""
    return {
        "usr/bin/nv-fabricmanager": f"#!/bin/sh\necho 'Fabric Manager version is : {release}'\n",
        # A script's process is named after its file.
        "usr/lib/stand-in/nv-fabricmanager": "#!/bin/sh\nsleep infinity\n",
        **_unit(
            "nvidia-fabricmanager",
            f"grep -qF {release} /proc/driver/nvidia/version",
            "touch /run/stand-in-fabric",
            "sh -c '/usr/lib/stand-in/nv-fabricmanager &'",
        ),
    }


def _family(version, maintainer, component="main"):
    """Makes packages of one version. Those of one `role` exclude each other, across branches too."""

    def deb(name, *depends, role=None, files=None, also=None):
        needs = [*(f"{other} (= {version})" for other in depends), *filter(None, [also])]
        control = {"Maintainer": maintainer, "Depends": ", ".join(needs)}
        control |= dict.fromkeys(("Provides", "Conflicts", "Replaces"), role) if role else {}
        return Deb(name, version, control, files or {}, component)

    return deb


def nvidia(system, release):
    """What NVIDIA's repository for `system` has of one release."""
    branch = int(release[:3])
    deb = _family(f"{release}-1ubuntu1" if system == "ubuntu" else f"{release}-1", _NVIDIA)
    flavours = [True] if branch > 610 else [True, False]
    daemon = _unit("nvidia-persistenced", "true")
    if system == "debian":
        modules = {True: "nvidia-kernel-open-dkms", False: "nvidia-kernel-dkms"}
        common = "firmware-nvidia-gsp"
        yield deb("libcuda1")
        yield deb("nvidia-persistenced", files=daemon)
        yield deb("nvidia-driver-cuda", "libcuda1", "nvidia-persistenced", files=_smi(release))
    elif branch >= 590:
        modules, common = {True: "nvidia-dkms-open", False: "nvidia-dkms"}, "nvidia-kernel-common"
        yield deb("libnvidia-cfg1", role="libnvidia-cfg1-any")
        yield deb("nvidia-persistenced", "libnvidia-cfg1", files=daemon)
        yield deb("libnvidia-compute", "nvidia-persistenced", files=_smi(release))
        yield deb("libnvidia-gl", "libnvidia-compute")
    else:
        modules = {True: f"nvidia-dkms-{branch}-open", False: f"nvidia-dkms-{branch}"}
        common = f"nvidia-kernel-common-{branch}"
        yield from _suffixed(deb, branch, release)
    yield deb(common)
    for is_open in flavours:
        files = _source(release, is_open)
        yield deb(modules[is_open], common, also="dkms", role="nvidia-dkms-kernel", files=files)
    yield deb("nvidia-modprobe")
    # Fabric Manager's packages have a revision of their own, and lost their branch one branch earlier.
    deb, suffix = _family(f"{release}-1", _NVIDIA), f"-{branch}" if branch < 580 else ""
    yield deb(f"nvidia-fabricmanager{suffix}", files=_fabric_manager(release))
    yield from (deb(f"{name}{suffix}") for name in ("libnvidia-nscq", "libnvsdm"))
    yield deb(f"nvidia-imex{suffix}", also="nvidia-modprobe")


def _suffixed(deb, suffix, release):
    compute = f"libnvidia-compute-{suffix}"
    yield deb(compute, f"nvidia-kernel-common-{suffix}")
    yield deb(f"libnvidia-cfg1-{suffix}", role="libnvidia-cfg1-any")
    yield deb(f"nvidia-utils-{suffix}", compute, role="nvidia-utils", files=_smi(release))
    daemon = _unit("nvidia-persistenced", "true")
    yield deb(f"nvidia-compute-utils-{suffix}", compute, role="nvidia-persistenced", files=daemon)


def nvidia_tools(*branches):
    """What has versions of its own."""
    for branch in branches:
        pins = f"Package: *nvidia* libcuda* libnvsdm\nPin: version {branch}*\nPin-Priority: 1000\n"
        path = f"etc/apt/preferences.d/nvidia-driver-pin-{branch}"
        files = {path: pins, "DEBIAN/conffiles": f"/{path}\n"}
        yield _family(f"{branch}-1", _NVIDIA)(
            f"nvidia-driver-pinning-{branch}", role="nvidia-driver-pinning", files=files
        )
    yield Deb("nvlsm", "2025.10.14-1")
    yield Deb("libnvidia-container-tools", "1.20.2-1")
    yield Deb("datacenter-gpu-manager-4-core", "1:4.4.1-1", files=_unit("nvidia-dcgm", "true"))
    yield Deb("datacenter-gpu-manager-4-proprietary", "1:4.4.1-1")
    parts = {"Depends": "datacenter-gpu-manager-4-core", "Recommends": "datacenter-gpu-manager-4-proprietary"}
    yield from (Deb(f"datacenter-gpu-manager-4-cuda{cuda}", "1:4.4.1-1", parts) for cuda in (12, 13))


def kernel(release, headers):
    """Ubuntu's kernel 6.8.0-N-generic. Its headers are those at `headers`, which are Debian's."""
    version, folder = f"{release.removesuffix('-generic')}.1", f"/lib/modules/{release}"
    image = {f"boot/vmlinuz-{release}": "", f"{folder[1:]}/modules.order": ""}
    hook = f"#!/bin/sh\nset -e\nln -sfn {headers} {folder}/build\n"
    hook += f"[ ! -x /usr/sbin/dkms ] || /etc/kernel/header_postinst.d/dkms {release}\n"
    scripts = {"DEBIAN/postinst": hook, "DEBIAN/prerm": f"#!/bin/sh\nrm -f {folder}/build\n"}
    for kind, files in (("image", image), ("headers", scripts)):
        yield Deb(f"linux-{kind}-{release}", version, files=files)
    yield Deb(extra := f"linux-modules-extra-{release}", version)
    yield Deb("linux-image-generic", version, {"Depends": f"linux-image-{release}, {extra}"})
    yield Deb("linux-headers-generic", version, {"Depends": f"linux-headers-{release}"})


def ubuntu(release, kernel_release):
    """What Ubuntu's archive has of one release. It shares the names without -server with NVIDIA."""
    branch, server = release[:3], f"{release[:3]}-server"
    deb = _family(f"{release}-0ubuntu0.24.04.1", _UBUNTU, "restricted")
    for suffix in (branch, server):
        rival = {"Conflicts": f"nvidia-kernel-common-{branch}"} if suffix == server else {}
        common = deb(f"nvidia-kernel-common-{suffix}")
        yield replace(common, control=common.control | rival)
        yield from _suffixed(deb, suffix, release)
    common = f"nvidia-kernel-common-{branch}"
    yield deb(f"nvidia-dkms-{branch}-open", common, also="dkms", files=_source(release, True))
    version = f"{kernel_release.removesuffix('-generic')}.1"
    for is_open, stem in ((True, f"{server}-open"), (False, server)):
        yield deb(
            f"nvidia-headless-no-dkms-{stem}", f"nvidia-compute-utils-{server}", f"libnvidia-cfg1-{server}"
        )
        needs = f"linux-image-{kernel_release}, nvidia-kernel-common-{server} (>= {release})"
        needs += f", nvidia-kernel-common-{server} (<= {release}-1)"
        modules = f"linux-modules-nvidia-{stem}-{kernel_release}"
        yield Deb(
            modules, version, {"Depends": needs}, _prebuilt(release, is_open, kernel_release), "restricted"
        )
        yield Deb(
            f"linux-modules-nvidia-{stem}-generic", version, {"Depends": modules}, component="restricted"
        )
    deb = _family(f"{release}-0ubuntu0.24.04.1", _UBUNTU, "multiverse")
    yield deb(
        f"nvidia-fabricmanager-{branch}", f"nvidia-kernel-common-{server}", files=_fabric_manager(release)
    )
    yield deb(f"libnvidia-nscq-{branch}")


def _prebuilt(release, is_open, kernel_release):
    """modinfo and depmod want no more of a module than this section."""
    module = f"/lib/modules/{kernel_release}/kernel/nvidia.ko"
    fields = f"version={release}\\0license={'Dual MIT/GPL' if is_open else 'NVIDIA'}"
    code = f'const char info[] __attribute__((section(".modinfo"))) = "{fields}";\n'
    make = f"mkdir -p {Path(module).parent} && gcc -c -o {module} /usr/src/{kernel_release}.c"
    return {
        f"usr/src/{kernel_release}.c": code,
        "DEBIAN/postinst": f"#!/bin/sh\n{make} && depmod {kernel_release}\n",
        "DEBIAN/prerm": f"#!/bin/sh\nrm -f {module}; depmod {kernel_release}\n",
    }
