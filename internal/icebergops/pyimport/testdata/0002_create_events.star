# Converted from 0002_create_events.py by `firn import-migrations`.

version = "0002"
description = "create events"
self_table = "events"

def upgrade(ctx):
    place = struct_of([column("country", "string")])
    ctx.create_table_if_not_exists(
        self_table,
        [
            column("id", "long", required = True),
            column("at", "timestamptz", doc = "when"),
            column("place", place),
            column("labels", list_of("string", required = True)),
        ],
        identifier_fields = ["id"],
        partition_spec = [("at", "day", "at_day"), ("id", "bucket[4]", "shard")],
        sort_order = [sort_field("place.country", direction = "desc", transform = "identity", null_order = "nulls-first")],
    )

    contract_ = contract([column("id", "long", required = True)])
    for column_ in ("x", "y"):
        self__measure(ctx, column_, "double", contract_ = contract_)
    ctx.set_table_properties(self_table, {"write.target-file-size-bytes": str(64 * 1048576)})

def self__measure(ctx, name, kind, contract_ = None):
    ctx.get_helper(self_table).enforce_column(
        "place.{}".format(name),
        kind,
        doc = "{{{}}} of {}".format(name, version),
        contract = contract_,
    )

def pre_downgrade(ctx):
    # Refuse to lose rows.
    table = ctx.load_table(self_table)
    if table.current_snapshot() != None and "id" in [field.name for field in table.schema()]:
        fail("events has rows")

def downgrade(ctx):
    ctx.drop_table_if_exists(self_table)
