# Converted from 0005_backfill.py by `firn import-migrations`.

# Not converted: logging.getLogger.
# log = logging.getLogger(__name__)

version = "0005"
description = "backfill"

def upgrade(ctx):
    ctx.add_column("orders", "n", "int")
    table = ctx.load_table("orders")
    fail("0005_backfill.py:15: Firn could not convert the attribute .scan; write this step by hand")
    # rows = table.scan().to_arrow()
    if ctx.namespace == "sales":
        fail("0005_backfill.py:17: Firn could not convert the attribute .append; write this step by hand")
        # table.append(rows)
    fail("0005_backfill.py:18: Firn could not convert a try statement; write this step by hand")
    # try:
    #     ctx.delete_column("orders", "note")
    # except ValueError:
    #     log.warning("gone already")

def downgrade(ctx):
    fail("NotImplementedError")
