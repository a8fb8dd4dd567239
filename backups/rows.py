"""Serialize a table's rows as JSON lines, in a form that is independent of the database."""

import math
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from typing import Annotated, Any, Literal
from uuid import UUID

from django.db import DEFAULT_DB_ALIAS, connections, models
from pydantic import AwareDatetime, ConfigDict, Field, TypeAdapter

from evolgan_core.db import bulk

type ModelClass = type[models.Model]
Row = Sequence[Any]
# Far enough from datetime.min and datetime.max that date arithmetic cannot overflow.
Timestamp = Annotated[AwareDatetime, Field(ge=datetime(1900, 1, 1, tzinfo=UTC), lt=datetime(3000, 1, 1, tzinfo=UTC))]

ROW_BATCH_SIZE = 500
# A field has the value type of the first class here that it is an instance of.
VALUE_TYPES: dict[type[models.Field], Any] = {
    models.BooleanField: bool,
    models.IntegerField: Annotated[int, Field(ge=-(2**63), lt=2**63)],
    models.FloatField: float,
    models.CharField: str,
    models.TextField: str,
    models.JSONField: Any,
    models.BinaryField: bytes,
    models.DateTimeField: Timestamp,
    models.DateField: date,
    models.DurationField: timedelta,
    models.DecimalField: Decimal,
    models.UUIDField: UUID,
}
# Every database driver accepts the values of these fields without conversion.
PRIMITIVE_FIELDS = (models.BooleanField, models.IntegerField, models.FloatField, models.CharField, models.TextField)
# Condition.alpha and StimulusMetric.value may be infinite.
ADAPTER_CONFIG = ConfigDict(strict=True, ser_json_inf_nan="constants", ser_json_bytes="base64", val_json_bytes="base64")


def get_fields(model: ModelClass) -> list[models.Field]:
    return list(model._meta.local_concrete_fields)


def get_column_names(model: ModelClass) -> list[str]:
    return [field.attname for field in get_fields(model)]


def _resolve_foreign_key(field: models.Field) -> models.Field:
    """Return the field that determines the column's type: `field` itself, or the target of a foreign key."""
    return _resolve_foreign_key(field.target_field) if isinstance(field, models.ForeignKey) else field


def build_row_adapter(fields: Sequence[models.Field], check_constraints: bool = False) -> TypeAdapter[Row]:
    """`check_constraints` also validates choices, lengths and numeric ranges, which SQLite does not enforce."""
    value_types = [_get_value_type(field, check_constraints) for field in fields]
    return TypeAdapter(tuple[*value_types], config=ADAPTER_CONFIG)  # type: ignore[valid-type]


def _get_value_type(column: models.Field, check_constraints: bool) -> Any:
    field = _resolve_foreign_key(column)
    value_type = next(value_type for field_class, value_type in VALUE_TYPES.items() if isinstance(field, field_class))
    if check_constraints:
        value_type = _constrain_value_type(value_type, field)
    return value_type | None if column.null and value_type is not Any else value_type


def _constrain_value_type(value_type: Any, field: models.Field) -> Any:
    if field.choices:
        return Literal[*(value for value, _ in field.flatchoices), *([""] if field.blank else [])]
    if value_type is str:
        return Annotated[str, Field(max_length=field.max_length, pattern=r"^[^\x00]*$")]
    if isinstance(field, models.IntegerField) and not isinstance(field, models.BigIntegerField):
        return Annotated[int, Field(ge=-(2**31), lt=2**31)]
    if value_type is float and field.name == "value":
        # The bound rejects only NaN.
        return Annotated[float, Field(ge=-math.inf)]
    if value_type is float:
        return Annotated[float, Field(ge=0) if field.name == "alpha" else Field(gt=-1e30, lt=1e30)]
    return value_type


def select_rows(queryset: models.QuerySet, **overrides: Any) -> Iterator[Row]:
    """Yield every column of each row, ordered by primary key. `overrides` replaces columns with expressions."""
    column_names = get_column_names(queryset.model)
    # Overrides withhold secrets, so one that no longer matches its column must not be ignored.
    if unknown_names := overrides.keys() - set(column_names):
        raise ValueError(f"overrides has columns that {queryset.model._meta.label} lacks: {sorted(unknown_names)}.")
    columns = [overrides.get(name, name) for name in column_names]
    return queryset.order_by("pk").values_list(*columns).iterator(ROW_BATCH_SIZE)


def insert_rows(model: ModelClass, fields: Sequence[models.Field], rows: Iterable[Row]) -> None:
    """Unlike `bulk_create`, this preserves the values of `auto_now_add` fields."""
    converted_fields = [
        (index, field)
        for index, field in enumerate(fields)
        if not isinstance(_resolve_foreign_key(field), PRIMITIVE_FIELDS)
    ]
    connection = connections[DEFAULT_DB_ALIAS]

    def convert_row(row: Row) -> Row:
        values = list(row)
        for index, field in converted_fields:
            values[index] = field.get_db_prep_save(values[index], connection)
        return values

    columns = [str(field.column) for field in fields]
    bulk.insert_rows(model, columns, map(convert_row, rows) if converted_fields else rows)
