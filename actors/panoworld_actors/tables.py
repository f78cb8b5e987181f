"""Parquet files in storage."""

import pyarrow as pa
import pyarrow.parquet as pq

from panoworld import storage


def read_table(location: str) -> pa.Table:
    """Whole, in one request."""
    return pq.read_table(pa.BufferReader(storage.read_bytes(location)))


def write_table(location: str, table: pa.Table) -> None:
    storage.write_bytes(location, as_parquet(table))


def as_parquet(table: pa.Table) -> bytes:
    buffer = pa.BufferOutputStream()
    pq.write_table(table, buffer, compression="zstd")
    return bytes(buffer.getvalue())
