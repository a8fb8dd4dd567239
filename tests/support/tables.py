"""Encode one table in each format that the product reads."""

import csv
import gzip
import io
import json

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq

TABLE_SUFFIXES = [".csv", ".tsv", ".xlsx", ".parquet", ".json", ".jsonl"]


def encode_workbook(rows_by_sheet):
    workbook = openpyxl.Workbook()
    workbook.remove(workbook.active)
    for title, rows in rows_by_sheet.items():
        sheet = workbook.create_sheet(title)
        sheet.sheet_state = "hidden" if title == "hidden" else "visible"
        for row in rows:
            sheet.append(row)
    workbook.save(buffer := io.BytesIO())
    return buffer.getvalue()


def encode_table(rows, suffix):
    """`rows` starts with the header. `suffix` is one of TABLE_SUFFIXES, and may be followed by ".gz"."""
    records = [dict(zip(rows[0], row, strict=True)) for row in rows[1:]]
    match suffix:
        case ".csv" | ".tsv":
            csv.writer(text := io.StringIO(), delimiter="," if suffix == ".csv" else "\t").writerows(rows)
            return text.getvalue().encode()
        case ".xlsx":
            return encode_workbook({"Sheet1": rows})
        case ".parquet":
            pq.write_table(pa.Table.from_pylist(records), buffer := io.BytesIO())
            return buffer.getvalue()
        case ".json":
            return json.dumps(records, indent=1, default=str).encode()
        case ".jsonl":
            return "".join(json.dumps(record, default=str) + "\n" for record in records).encode()
    return gzip.compress(encode_table(rows, suffix.removesuffix(".gz")), mtime=0)
