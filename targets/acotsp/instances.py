"""Finds an instance by its name, in a file or by generating it, and keeps the latest ones."""

import re
import threading
from pathlib import Path

import numpy as np

from cluster_tune.errors import InputError

from ..randomness import stream
from .distances import FEWEST_CITIES, MOST_CITIES, Graph, Matrix, distance_matrix, with_neighbours
from .tsplib import read_tsplib

_GENERATED = re.compile(r"rue_([0-9]{1,9}):([0-9]{1,18})")
_SIDE = 1_000_000
_CACHE_BYTES = 16 * 2**20  # beside the instance in use

_cache: dict[tuple[str, object], Graph] = {}  # least recently used first
_lock = threading.Lock()


def load(instance: str) -> Graph:
    """The instance in a TSPLIB file, or the generated one named like `rue_1000:7`."""
    key = instance, version(instance)
    with _lock:
        graph = _cache.pop(key, None)
        if graph is None:
            held = sum(map(_bytes, _cache.values()))
            while held > _CACHE_BYTES:
                held -= _bytes(_cache.pop(next(iter(_cache))))
            graph = with_neighbours(_distances(instance))
        _cache[key] = graph
    return graph


def version(name: str) -> object:
    """Something that changes when the file `name` does, for use in a cache's key."""
    try:
        status = Path(name).stat()
    except OSError:
        return None
    return status.st_mtime_ns, status.st_size


def _bytes(graph: Graph) -> int:
    return sum(part.nbytes for part in graph)


def _distances(instance: str) -> Matrix:
    if generated := _GENERATED.fullmatch(instance):
        return _random_uniform(int(generated[1]), int(generated[2]))
    if version(instance) is None:
        raise InputError("no such file, nor a generated instance like 'rue_1000:7'", instance)
    return read_tsplib(Path(instance))


def _random_uniform(size: int, seed: int) -> Matrix:
    """Cities on whole coordinates in a square, as in the DIMACS challenge's instances."""
    if not FEWEST_CITIES <= size <= MOST_CITIES:
        limits = f"{FEWEST_CITIES} to {MOST_CITIES}"
        raise InputError(f"an instance must have {limits} cities", f"rue_{size}:{seed}")
    bits = np.random.PCG64(int(stream("rue", size, seed)[0])).random_raw((size, 2))
    return distance_matrix((bits % _SIDE).astype(np.float64), "EUC_2D")
