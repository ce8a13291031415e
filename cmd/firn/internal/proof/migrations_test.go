package proof

import (
	"context"
	"fmt"
	"strings"

	"github.com/firn/firn/migrate"
	"github.com/firn/firn/project"
)

// reshapingMigration leaves pending a migration that renames one plain table and drops another.
func reshapingMigration(f *folder) {
	f.must("add", f.writePoints("a.csv", []int{1}))
	f.write("migrations/0001_create.star", `
def upgrade(ctx):
    for name in ["orders", "drafts"]:
        ctx.create_table_if_not_exists(name, [column("id", "long"), column("note", "string")])
`)
	f.must("migrate")
	f.write("migrations/0002_reshape.star", `
def upgrade(ctx):
    ctx.move_column("orders", "note", first = True)
    ctx.rename_table("orders", "purchases")
    ctx.drop_table_if_exists("drafts")

def downgrade(ctx):
    ctx.create_table_if_not_exists("drafts", [column("other", "long")])
    ctx.rename_table("purchases", "orders")
    ctx.move_column("orders", "note", after = "id")
`)
}

func plainTablesState(f *folder) string {
	p, err := project.Open(f.root)
	f.ok(err)
	defer p.Close()
	cat, err := p.Catalog(context.Background())
	f.ok(err)
	var state strings.Builder
	for _, name := range []string{"orders", "purchases", "drafts"} {
		if contract, err := migrate.Inspect(context.Background(), cat, "portolake", name); err == nil {
			fmt.Fprintln(&state, name, contract.Columns[0].Name)
		}
	}
	for _, entry := range f.must("history").Data.History {
		fmt.Fprintln(&state, entry.Version, entry.Status == "applied")
	}
	return strings.TrimSuffix(state.String(), "0002 false\n")
}
