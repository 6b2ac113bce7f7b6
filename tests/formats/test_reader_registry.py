"""The registry of readers for other tools' formats agrees with its modules."""

from importlib import import_module
from typing import get_args

import pytest

from adequa.formats.external.readers import TABLE_READERS, TEXT_READERS, ReadFunctionName


@pytest.mark.parametrize("reader", [*TEXT_READERS, *TABLE_READERS], ids=lambda reader: reader.module)
def test_reader_declares_exactly_the_functions_of_its_module(reader):
    module = import_module(f"adequa.formats.external.{reader.module}")
    assert reader.function_names == {name for name in get_args(ReadFunctionName) if hasattr(module, name)}
