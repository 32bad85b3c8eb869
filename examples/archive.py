"""Runs a model over every picture in a folder, on a Ray cluster, and writes a Parquet row for each.

pip install 'elkhorn[ray]'
ray get-auth-token --generate
ray start --head --disable-usage-stats --resources '{"coral": 1}'
python archive.py ssd_edgetpu.tflite /mnt/traps found --labels coco.txt --corals 1
python archive.py ssd.tflite /mnt/traps found-on-cpu --cpu-shares 8

Every machine needs the pictures at the same path. Only this one needs the model, the labels and the
output. If a run is cut short, the same command does the pictures that have no row yet.
"""

import argparse
import fcntl
import hashlib
import itertools
import os
import sys
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
import ray

import elkhorn
from elkhorn import vision

# A file is written once either is reached, which bounds memory and the work that a crash loses.
FILE_BYTES = 64 << 20
FILE_SECONDS = 60


class Output:
    """A folder of Parquet files that only this process writes, each whole or not at all.

    Ray's own writer works on the nodes, where one that was given up for dead may still write.
    """

    def __init__(self, folder: Path, job: dict[str, Any]) -> None:
        self.folder, self.rows, self.errors = folder, 0, 0
        self._job = hashlib.sha256(repr(sorted(job.items())).encode()).hexdigest().encode()
        folder.mkdir(parents=True, exist_ok=True)
        # Parquet readers pass over names that start with a dot.
        self._lock = (folder / ".lock").open("w")
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            sys.exit(f"another run is writing to {folder}")

    def finished_paths(self) -> set[bytes]:
        paths = set()
        for file in self.folder.glob("[!._]*"):
            metadata = pq.read_schema(file).metadata if file.suffix == ".parquet" else None
            if (metadata or {}).get(b"elkhorn.job") != self._job:
                sys.exit(f"{file} is not from this model, folder and options: choose a new output")
            for row in pq.read_table(file, columns=["path", "raw_path"]).to_pylist():
                paths.add(row["raw_path"] or row["path"].encode())
        return paths

    def _write_file(self, tables: list[pa.Table]) -> None:
        table = pa.concat_tables(tables).replace_schema_metadata({"elkhorn.job": self._job})
        with (self.folder / ".unfinished").open("wb") as file:
            pq.write_table(table, file)
            file.flush()
            os.fsync(file.fileno())
        os.replace(file.name, self.folder / f"{os.urandom(8).hex()}.parquet")
        self.rows += len(table)
        self.errors += len(table) - table["error"].null_count

    def write(self, tables: Iterable[pa.Table]) -> None:
        """Keeps the rows that have arrived, even if the job then fails."""
        held, size, since = [], 0, time.monotonic()
        try:
            for table in tables:
                held.append(table)
                size += table.nbytes
                if size >= FILE_BYTES or time.monotonic() - since >= FILE_SECONDS:
                    full, held, size, since = held, [], 0, time.monotonic()
                    self._write_file(full)
        finally:
            if held:
                self._write_file(held)


def blocks_of(paths: Iterator[bytes], size: int) -> Iterator[pa.Table]:
    """A block is what Ray gives an actor at a time, and what it repeats if that actor dies."""
    while some := list(itertools.islice(paths, size)):
        yield pa.table({"path": pa.array(some, pa.binary())})


def needs_of_an_actor(options: argparse.Namespace) -> dict[str, Any]:
    """Ray would wait for ever for an actor that no machine has room for."""
    needs = {"CPU": options.threads} | ({"coral": 1} if options.corals else {})
    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    room = sum(min(node.get(name, 0) // count for name, count in needs.items()) for node in nodes)
    if room < (wanted := options.corals or options.cpu_shares):
        sys.exit(f"the cluster has room for {room:.0f} of the {wanted} actors, at {needs} each")
    return {"num_cpus": needs.pop("CPU"), "resources": needs}


def run(options: argparse.Namespace) -> None:
    # A bad file is reported here, rather than by every actor.
    elkhorn.inspect(options.model)
    if options.labels:
        vision.read_labels(options.labels)
    job = {
        "model": options.model.read_bytes(),
        "labels": options.labels and options.labels.read_bytes(),
        "folder": os.path.abspath(options.folder),
        "threshold": options.threshold,
    }
    output = Output(options.output, job)
    finished = output.finished_paths()
    paths = map(os.fsencode, vision.find_pictures(options.folder))
    blocks = list(blocks_of((path for path in paths if path not in finished), options.block))
    if not blocks and not finished:
        sys.exit(f"there are no pictures in {options.folder}")
    if blocks:
        ray.init(options.address)
        device = options.device or ("cpu" if options.cpu_shares else None)
        rows = ray.data.from_blocks(blocks).map_batches(
            vision.BatchModel,
            fn_constructor_kwargs=job | {"device": device, "threads": options.threads},
            compute=ray.data.ActorPoolStrategy(size=options.corals or options.cpu_shares),
            batch_size=None,
            batch_format="pyarrow",
            max_task_retries=10,  # By default, a picture that crashes its actor is tried for ever.
            **needs_of_an_actor(options),
        )
        output.write(rows.iter_batches(batch_size=None, batch_format="pyarrow"))
    print(f"{output.rows} new rows, {output.errors} with an error; {len(finished)} from before")


def count(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("model", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("output", type=Path, help="a folder for the Parquet files")
    actors = parser.add_mutually_exclusive_group(required=True)
    actors.add_argument("--corals", type=count, help="actors that each take a 'coral' resource")
    actors.add_argument("--cpu-shares", type=count, help="actors that run the model on the CPU")
    parser.add_argument("--threads", type=count, default=1, help="cores for each actor (1)")
    parser.add_argument("--labels", type=Path)
    parser.add_argument("--threshold", type=float)
    parser.add_argument("--device", help="what each actor opens; by default, any free Coral")
    parser.add_argument("--block", type=count, default=256, help="pictures in a task (256)")
    parser.add_argument("--address", default="auto", help="of a Ray cluster that is running")
    try:
        run(parser.parse_args())
    except (elkhorn.Error, OSError, pa.ArrowException, ray.exceptions.RayError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
