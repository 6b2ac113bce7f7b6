"""State that the cases of one run share: options, inputs and cached fixtures."""

import tempfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, field
from functools import partial, wraps
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import polars as pl
from numpy.random import Generator

from benchmarks.speed.installation import Installation, create_installation
from benchmarks.speed.results import Row

T = TypeVar("T")
Rows = Iterator[Row]

# A smoke run divides the inputs of the targets by this.
_SMOKE_DIVISOR = 100


@dataclass
class Bench:
    directory: Path
    # Closes the resources that last for the whole run.
    stack: ExitStack
    seed: int
    is_smoke: bool
    # The Python of each peer that is installed.
    peers: dict[str, Path]
    cache: dict[tuple[Any, ...], Any] = field(default_factory=dict)

    def scale_count(self, count: int) -> int:
        return max(count // _SMOKE_DIVISOR, 100) if self.is_smoke else count

    def scale_seconds(self, full_seconds: float) -> float:
        return 1 if self.is_smoke else full_seconds

    def get_repeats(self, full_count: int) -> range:
        return range(1 if self.is_smoke else full_count)

    def create_rng(self, *purpose: object) -> Generator:
        """Return a generator seeded by `seed` and `purpose`, independent of which other cases run."""
        return np.random.default_rng([self.seed, zlib.crc32(repr(purpose).encode())])

    def get_input_file(self, generate_table: Callable[[Generator, int], pl.DataFrame], count: int) -> Path:
        # The name seeds the generator, so renaming a `generate_` function changes its table.
        name = generate_table.__name__.removeprefix("generate_")
        path = self.directory / f"{name}-{count}.csv"
        if not path.exists():
            generate_table(self.create_rng(name, count), count).write_csv(path)
        return path

    def create_directory(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.directory))

    def enter_context(self, context: AbstractContextManager[T]) -> T:
        return self.stack.enter_context(context)

    def add_installation(self) -> Installation:
        return self.enter_context(create_installation(self.create_directory()))


def cache_per_run(factory: Callable[..., T]) -> Callable[..., T]:
    """Cache the results of `factory` for the run, keyed by its arguments after the first (the bench)."""

    @wraps(factory)
    def get_cached(bench: Bench, *arguments: object) -> T:
        if (key := (factory, *arguments)) not in bench.cache:
            bench.cache[key] = factory(bench, *arguments)
        return bench.cache[key]

    return get_cached


@cache_per_run
def get_empty_installation(bench: Bench) -> Installation:
    return bench.add_installation()


CASES: dict[str, Callable[[Bench], Rows]] = {}


def register_case(name: str, **sizes: object) -> Callable[[Callable[..., Rows]], Callable[..., Rows]]:
    """Return a decorator that registers a benchmark case under `name`.

    Each keyword in `sizes`, such as `small` or `large`, registers one variant, which gets the keyword's value
    as its second argument.
    """

    def register(function: Callable[..., Rows]) -> Callable[..., Rows]:
        if not sizes:
            CASES[name] = function
        for size, value in sizes.items():
            CASES[f"{name} {size}"] = partial(lambda value, bench: function(bench, value), value)
        return function

    return register
