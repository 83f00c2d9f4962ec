"""Copies the program, its libraries and their licences into a folder that can be moved to any Linux with glibc 2.28."""

import argparse
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
OLDEST_GLIBC = (2, 28)
GLIBC_LIBRARIES = re.compile(r"(lib(c|m|dl|rt|pthread|util|resolv)|ld-linux[\w-]*)\.so\.\d+")
HEADER_LIBRARIES = ["cli11", "nlohmann_json"]


def output_of(*command: object) -> str:
    return subprocess.run(list(map(str, command)), check=True, stdout=subprocess.PIPE, text=True).stdout


def needed_libraries(binary: Path) -> list[str]:
    names = output_of("patchelf", "--print-needed", binary).split()
    return [name for name in names if not GLIBC_LIBRARIES.fullmatch(name)]


def check_glibc(binary: Path, tools: str) -> None:
    symbols = output_of(f"{tools}readelf", "--version-info", binary)
    versions = [(2, int(minor)) for minor in re.findall(r"Name: GLIBC_2\.(\d+)", symbols)]
    if max(versions, default=OLDEST_GLIBC) > OLDEST_GLIBC:
        sys.exit(f"{binary} needs glibc 2.{max(versions)[1]}. Pin an older build of its package.")


def copy_binary(source: Path, destination: Path, library_path: str, tools: str) -> None:
    check_glibc(source, tools)
    destination.parent.mkdir(parents=True, exist_ok=True)
    output_of(f"{tools}strip", "--strip-unneeded", source, "-o", destination)
    # An RPATH wins over LD_LIBRARY_PATH, which in NVIDIA's containers leads to another protobuf.
    output_of("patchelf", "--force-rpath", "--set-rpath", library_path, destination)
    destination.chmod(0o755)


class Licences:
    """Of the packages of conda environments."""

    def __init__(self, prefixes: list[Path], destination: Path) -> None:
        self.destination = destination
        self.packages = {}
        self.owners = {}
        for prefix in prefixes:
            for record in prefix.glob("conda-meta/*.json"):
                package = json.loads(record.read_text())
                self.packages[package["name"]] = package | {"kept": prefix / ".licenses" / package["name"]}
                self.owners.update({prefix / file: package["name"] for file in package["files"]})
        self.notes: dict[str, str] = {}

    def add(self, name: str, note: str, files: list[Path]) -> None:
        if not files:
            sys.exit(f"found no licence of {name}. If conda's cache was cleaned, remove .toolchain/ and try again.")
        (self.destination / name).mkdir(parents=True, exist_ok=True)
        for file in files:
            copy = shutil.copytree if file.is_dir() else shutil.copy
            if not (self.destination / name / file.name).exists():
                copy(file, self.destination / name / file.name)
        self.notes[name] = note

    def files_of(self, name: str, pattern: str) -> list[Path]:
        """The licences lie only in conda's cache, which may be cleaned, so the environment keeps a copy."""
        kept: Path = self.packages[name]["kept"]
        cached = Path(self.packages[name]["extracted_package_dir"]) / "info/licenses"
        if cached.is_dir() and not kept.exists():
            shutil.copytree(cached, kept)
        return sorted(kept.glob(pattern))

    def add_package(self, name: str) -> None:
        package, files = self.packages[name], self.files_of(name, "*")
        if "GCC-exception" in package["license"]:  # These hold the exception, and not the licence that it is to.
            files += next(filter(None, (self.files_of(other, "COPYING3") for other in self.packages)), [])
        self.add(name, f"{package['version']}, from conda-forge: {package['license']}", files)

    def add_library(self, library: Path, prefix: Path) -> None:
        file = library.resolve()
        if file in self.owners:
            self.add_package(self.owners[file])
        elif file.name.startswith("libonnxruntime"):
            files = [file.parents[1] / name for name in ("LICENSE", "ThirdPartyNotices.txt")]
            self.add("onnxruntime", f"{file.name.split('.so.')[1]}, from Microsoft's wheel: MIT", files)
        else:
            name = re.split(r"[._]", file.name)[0]
            self.add(name, "built from source", sorted(prefix.glob(f"share/licenses/{name}/*")))

    def write_index(self) -> None:
        lines = [f"{name} {note}\n" for name, note in sorted(self.notes.items())]
        (self.destination / "INDEX").write_text("".join(["trtmend includes these libraries.\n\n", *lines]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path)
    parser.add_argument("folder", type=Path, help="a new one")
    parser.add_argument("--libraries", type=Path, required=True, help="the environment that the program links")
    parser.add_argument("--headers", type=Path, required=True, help="the one with the libraries that are only headers")
    parser.add_argument("--tools", required=True, help="the start of binutils' names, as in x86_64-conda-linux-gnu-")
    options = parser.parse_args()
    prefix, share = options.libraries.resolve(), options.folder / "share/trtmend"

    licences = Licences([options.headers.resolve(), prefix], share / "licenses")
    copy_binary(options.program, options.folder / "bin/trtmend", "$ORIGIN/../lib/trtmend", options.tools)
    pending = needed_libraries(options.program)
    while pending:
        library = prefix / "lib" / pending.pop()
        # Under the name that is asked for, since a wheel holds no links.
        copy = options.folder / "lib/trtmend" / library.name
        if not copy.exists():
            copy_binary(library, copy, "$ORIGIN", options.tools)
            licences.add_library(library, prefix)
            pending += needed_libraries(library)
    for name in HEADER_LIBRARIES:
        licences.add_package(name)
    licences.write_index()
    for name in ("LICENSE", "README.md"):
        shutil.copy(ROOT / name, share)
    for name in ("docs", "examples"):
        shutil.copytree(ROOT / name, share / name)


if __name__ == "__main__":
    main()
