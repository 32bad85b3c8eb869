"""Makes a wheel self-contained: auditwheel copies libraries in, and this adds their licences."""

import argparse
import platform
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

COMMON_LICENCES = Path("/usr/share/common-licenses")
INDEX_HEADING = """\
These packages of {system} are in this wheel, in elkhorn.libs or linked in statically.
Each folder here holds the licences of one. That distribution publishes their source code.

"""


def run(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def run_tool(name: str, *arguments: str | Path) -> None:
    run(sys.executable, "-m", name, *arguments)


def system_libraries(folder: Path) -> dict[str, Path]:
    """What the binaries in `folder` load, by the file name up to its first ".so"."""
    binaries = [*folder.rglob("*.so"), *folder.glob("elkhorn/bin/*")]
    paths = map(Path, re.findall(r"=> (/\S+)", run("ldd", *binaries)))
    return {path.resolve().name.partition(".so")[0]: path for path in paths}


def debian_licences(library: Path) -> tuple[str, list[Path]]:
    # dpkg may know the file under /lib or under /usr/lib.
    pattern = "*/" + "/".join(library.resolve().parts[-2:])
    package = run("dpkg-query", "--search", pattern).partition(": ")[0]
    notice = Path("/usr/share/doc", package.partition(":")[0], "copyright")
    cited = re.findall(rf"{COMMON_LICENCES}/([\w.+-]*\w)", notice.read_text(errors="replace"))
    texts = [COMMON_LICENCES / name for name in sorted(set(cited))]
    source = run(
        "dpkg-query", "--show", "--showformat=${source:Package} ${source:Version}", package
    )
    return source, [notice, *filter(Path.exists, texts)]


def rpm_licences(library: Path) -> tuple[str, list[Path]]:
    query = ["rpm", "--query", "--file", library.resolve()]
    files = run(*query, "--licensefiles").splitlines()
    source = run(*query, "--queryformat=%{NAME} %{VERSION}-%{RELEASE}")
    return source, [path for path in map(Path, files) if path.is_file()]


def add_licences(folder: Path, originals: dict[str, Path]) -> None:
    """The client's static gRPC is covered too: the server has the same one as a shared library."""
    find_licences = debian_licences if shutil.which("dpkg-query") else rpm_licences
    [metadata] = folder.glob("*.dist-info")
    target, sources = metadata / "licenses" / "bundled", set()
    for copy in (folder / "elkhorn.libs").iterdir():
        name = re.sub(r"-[0-9a-f]{8}\.(.*)", r".\1", copy.name).partition(".so")[0]
        source, files = find_licences(originals[name])
        if not files:
            sys.exit(f"{source} has no licence file, so {copy.name} cannot be distributed")
        sources.add(source)
        package_folder = target / source.split()[0]
        package_folder.mkdir(parents=True, exist_ok=True)
        for file in files:
            shutil.copyfile(file, package_folder / file.name)
    heading = INDEX_HEADING.format(system=platform.freedesktop_os_release()["PRETTY_NAME"])
    (target / "README").write_text(heading + "".join(f"{line}\n" for line in sorted(sources)))


def unpack(wheel: Path, parent: Path) -> Path:
    run_tool("wheel", "unpack", wheel, "--dest", parent)
    [folder] = parent.iterdir()
    return folder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wheel", type=Path)
    parser.add_argument("destination", type=Path, help="a folder")
    arguments = parser.parse_args()
    arguments.destination.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        run_tool("auditwheel", "repair", arguments.wheel, "--wheel-dir", scratch)
        [repaired] = scratch.glob("*.whl")
        folder = unpack(repaired, scratch / "repaired")
        add_licences(folder, system_libraries(unpack(arguments.wheel, scratch / "plain")))
        run_tool("wheel", "pack", folder, "--dest-dir", arguments.destination)


if __name__ == "__main__":
    main()
