# Converted from 0001_create_orders.py by `firn import-migrations`.

# Start the orders table.

TABLE = "orders"

version = "0001"
description = "create orders"

def upgrade(ctx):
    # a pair
    schema = [
        column("order_id", "long", required = True),
        column("amount", "float"),
        column("note", "string", doc = "café"),
        column("placed", "timestamptz"),
        column("price", "decimal(10,2)"),
        column("buyer", struct_of([column("name", "string")])),
        column("tags", list_of("string", required = True)),
    ]
    ctx.create_table_if_not_exists(ctx.qualified(TABLE), schema, properties = {"owner": "sales"})

def downgrade(ctx):
    ctx.drop_table_if_exists(identifier = TABLE)
