import logging

from iceberg_ops.migration import BaseMigration

log = logging.getLogger(__name__)


class Migration(BaseMigration):
    version = "0005"
    description = "backfill"

    def upgrade(self, ctx):
        ctx.add_column("orders", "n", "int")
        table = ctx.load_table("orders")
        rows = table.scan().to_arrow()
        if ctx.namespace == "sales":
            table.append(rows)
        try:
            ctx.delete_column("orders", "note")
        except ValueError:
            log.warning("gone already")

    def downgrade(self, ctx):
        raise NotImplementedError
