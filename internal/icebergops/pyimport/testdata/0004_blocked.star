# Converted from 0004_blocked.py by `firn import-migrations`.

version = "0004"
description = "blocked"

def upgrade(ctx):
    target_table = "orders"
    fail("price cannot become a string")
    # ctx.enforce_column(target_table, "price", "string")
    # ctx.enforce_column(target_table, "parts", ...)
    # ctx.replace_sort_order(target_table, sort_fields = [("order_id", "desc")])

def downgrade(ctx):
    # nothing to undo
    pass
    # (irreversible) the old order is not known
