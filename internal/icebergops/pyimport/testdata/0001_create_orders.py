"""Start the orders table."""

from __future__ import annotations

import pyarrow as pa

from iceberg_ops.migration import BaseMigration, MigrationContext

TABLE = "orders"


class Migration(BaseMigration):
    version = "0001"
    description = "create " "orders"

    def upgrade(self, ctx: MigrationContext) -> None:
        schema = pa.schema(
            [
                pa.field("order_id", pa.int64(), nullable=False),
                ("amount", pa.float32()),  # a pair
                pa.field("note", pa.large_string(), metadata={b"doc": b"caf\xc3\xa9"}),
                ("placed", pa.timestamp("us", tz="UTC")),
                ("price", pa.decimal128(10, 2)),
                ("buyer", pa.struct([("name", pa.string())])),
                ("tags", pa.list_(pa.field("item", pa.string(), nullable=False))),
            ]
        )
        ctx.create_table_if_not_exists(ctx.qualified(TABLE), schema, properties={"owner": "sales"}, location=None)

    def downgrade(self, ctx):
        ctx.drop_table_if_exists(identifier=TABLE)
