"""Mutate a valid input: its bytes, or one of its values."""

import copy
import csv
import io

INTEGERS = [0, 1, -1, 2, 3, 255, 2**15, 2**31 - 1, 2**31, -(2**31), 2**63 - 1, 2**64, 10**30, 10**400]
FLOATS = [0.0, -0.0, 0.5, 1e-320, 1e25, 1e308, -1e308, float("inf"), float("-inf"), float("nan")]
TEXTS = [
    *("", " ", "\0", "a\0b", "\n", "a\r\nb", "\t", "\ufeff", "\u202e", "é", "e\u0301", "İ", "ß", "²", "٣", "花", "🙂"),
    *("x" * 51, "x" * 201, "x" * 5000, "0", "1", "-1", "1e999", "nan", "inf", "NA", "none", "left", "tie", "true"),
    *("..", "../x", "~nobody-of-this-name", "a/b", "a\\b", "{", "{0}", "%s", "$x^$", "=1+1", "<b>", '"', "'", ",", ";"),
    *("http://[", "javascript:x", "0001-01-01T00:00:00+23:00", "9999-12-31T23:59:59Z", "2999-01-01T00:00:00Z"),
]
VALUES = [*INTEGERS, *FLOATS, *TEXTS, True, False, None, [], {}, [[]], [""], [None], {"": {}}, {"a\0": "\0"}]
CELLS = [*TEXTS, *map(str, [*INTEGERS, *FLOATS])]
BYTE_SEQUENCES = [
    b"\0",
    b"\xff\xff",
    b"\xff\xff\xff\x7f",
    b"\xff\xff\xff\xff",
    b"\0\0\0\0",
    b"\0\0\1\0",
    b"\n",
    b'"',
    b"[",
    b",",
]


def mutate_bytes(rng, content):
    content = bytearray(content)
    for _ in range(rng.choice([1, 1, 1, 2, 4, 16])):
        size = len(content) or 1
        # Headers and tables of contents are at the ends.
        offset = rng.randrange(min(size, rng.choice([64, 512, 4096])))
        index, length = rng.choice([offset, size - 1 - offset, rng.randrange(size)]), rng.choice([1, 2, 8, 100])
        byte_sequence, source_index = rng.choice(BYTE_SEQUENCES), rng.randrange(size)
        match rng.randrange(12):
            case 0:
                del content[index:]
            case 1:
                del content[index : index + length]
            case 2:
                content[index:index] = byte_sequence * rng.choice([1, 1, 3000])
            case 3:
                content[index:index] = content[source_index : source_index + length]
            case 4 | 5 | 6:
                content[index : index + len(byte_sequence)] = byte_sequence
            case _:
                content[index : index + 1] = rng.randbytes(1)
    return bytes(content)


def _iter_slots(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from _iter_slots(value[key])


def mutate_values(rng, tree, values=VALUES):
    """Copy nested lists and dictionaries, with one to three values replaced, removed or copied from another slot."""
    tree = copy.deepcopy(tree)
    for _ in range(rng.choice([1, 1, 1, 2, 3])):
        if not (slots := list(_iter_slots(tree))):
            break
        parent, key = rng.choice(slots)
        same_type_values = [value for value in values if type(value) is type(parent[key])]
        sibling_values = [container[slot] for container, slot in slots if type(container[slot]) is type(parent[key])]
        if rng.random() < 0.1:
            del parent[key]
        else:
            parent[key] = copy.deepcopy(
                rng.choice(rng.choice([values, same_type_values or values, same_type_values or values, sibling_values]))
            )
    return tree


def encode_csv(rows):
    csv.writer(file := io.StringIO()).writerows(row if isinstance(row, list) else [row] for row in rows)
    return file.getvalue().encode()


def mutate_table(rng, rows):
    """Encode `rows` as CSV, mutating some bytes, some cells, every cell with one value, or one whole column."""
    old_cell, new_cell, column_index = rng.choice(rng.choice(rows[1:])), rng.choice(CELLS), rng.randrange(len(rows[0]))
    match rng.randrange(7):
        case 0 | 1:
            return mutate_bytes(rng, encode_csv(rows))
        case 2 | 3:
            return encode_csv(mutate_values(rng, rows, CELLS))
        case 4 | 5:
            return encode_csv([[new_cell if cell == old_cell else cell for cell in row] for row in rows])
        case _:
            replacements = rng.sample(CELLS, rng.choice([1, 2, 5]))
            return encode_csv(
                [
                    rows[0],
                    *([*row[:column_index], rng.choice(replacements), *row[column_index + 1 :]] for row in rows[1:]),
                ]
            )
