from pyiceberg import types as ice_types

from iceberg_ops.migration import BaseMigration, MigrationContext


class Migration(BaseMigration):
    version = '0004'
    description = 'blocked'

    def upgrade(self, ctx: MigrationContext) -> None:
        target_table = 'orders'
        raise NotImplementedError('price cannot become a string')
        # ctx.enforce_column(target_table, 'price', ice_types.StringType())
        # ctx.enforce_column(target_table, 'parts', ...)
        # ctx.replace_sort_order(
        #     target_table,
        #     sort_fields=[('order_id', 'desc')],
        # )

    def downgrade(self, ctx: MigrationContext) -> None:
        pass  # nothing to undo
        # (irreversible) the old order is not known
