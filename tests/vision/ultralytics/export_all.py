"""Exports what is missing of the catalogue, each route in its own environment.

Usage: export_all.py EXPORTERS FOLDER, where `make build/exporters.stamp` has filled EXPORTERS.
"""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from catalogue import EXPORTS, ROUTES

SECONDS_FOR_EACH = 600


def export_route(name, exporters, folder):
    route = ROUTES[name]
    missing = [
        export.name
        for export in EXPORTS.values()
        if export.route == name and not all((folder / file).exists() for file in export.files)
    ]
    if not missing:
        return
    environment = os.environ | {
        "PYTHONPATH": str(exporters / route.release),  # the newest has no folder there
        "YOLO_OFFLINE": "1",
        "YOLO_AUTOINSTALL": "0",
        "YOLO_CONFIG_DIR": str(exporters / route.converter),
        "OMP_NUM_THREADS": "1",
    }
    python = exporters / route.converter / "bin/python"
    log = folder / f"{name}.log"
    print(f"exporting {len(missing)} models by {name}, with messages in {log}", flush=True)
    with log.open("w") as file:
        subprocess.run(
            [python, Path(__file__).with_name("export.py"), folder, *missing],
            env=environment,
            stdout=file,
            stderr=file,
            timeout=SECONDS_FOR_EACH * len(missing),
            check=True,
        )


if __name__ == "__main__":
    exporters, folder = (Path(argument).resolve() for argument in sys.argv[1:])
    folder.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda name: export_route(name, exporters, folder), ROUTES))
