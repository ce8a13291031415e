from pyiceberg.partitioning import PartitionField, PartitionSpec
from pyiceberg.schema import Schema
from pyiceberg.table.sorting import NullOrder, SortDirection, SortField, SortOrder
from pyiceberg.transforms import BucketTransform, DayTransform, IdentityTransform
from pyiceberg.types import (
    ListType,
    LongType,
    NestedField,
    StringType,
    StructType,
    TimestamptzType,
)

from iceberg_ops.core.schema import ColumnSpec, SchemaContract
from iceberg_ops.migration import BaseMigration


class Migration(BaseMigration):
    version: str = "0002"
    description = "create events"
    table = "events"

    def upgrade(self, ctx):
        from pyiceberg.types import DoubleType

        place = StructType(NestedField(11, "country", StringType(), required=False))
        schema = Schema(
            NestedField(1, "id", LongType(), required=True),
            NestedField(field_id=7, name="at", field_type=TimestamptzType(), doc="when"),
            NestedField(3, "place", place),
            NestedField(4, "labels", ListType(12, StringType())),
            identifier_field_ids=[1],
        )
        spec = PartitionSpec(
            PartitionField(source_id=7, field_id=1000, transform=DayTransform(), name="at_day"),
            PartitionField(1, 1001, BucketTransform(num_buckets=4), "shard"),
        )
        order = SortOrder(SortField(11, IdentityTransform(), SortDirection.DESC, NullOrder.NULLS_FIRST))
        ctx.create_table_if_not_exists(self.table, schema, partition_spec=spec, sort_order=order)

        contract = SchemaContract([ColumnSpec("id", LongType(), required=True)])
        for column in ("x", "y"):
            self._measure(ctx, column, DoubleType(), contract=contract)
        ctx.set_table_properties(self.table, {"write.target-file-size-bytes": str(64 * 1024**2)})

    def _measure(self, ctx, name: str, kind, contract: SchemaContract | None = None) -> None:
        ctx.get_helper(self.table).enforce_column(f"place.{name}", kind, doc=f"{{{name}}} of {self.version}", contract=contract)

    def pre_downgrade(self, ctx):
        """Refuse to lose rows."""
        table = ctx.load_table(self.table)
        if table.current_snapshot() is not None and "id" in table.schema().column_names:
            raise RuntimeError("events has rows")

    def downgrade(self, ctx): ctx.drop_table_if_exists(self.table)
