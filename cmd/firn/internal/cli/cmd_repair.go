package cli

import (
	"strings"

	"github.com/apache/iceberg-go/table"
	"github.com/spf13/cobra"

	"github.com/firn/firn/cmd/firn/internal/render"
)

func newRepairCommand(a *app) *cobra.Command {
	return a.migrationFlags(&cobra.Command{
		Use:     "repair",
		Short:   "Make a moved or copied project work in its new place",
		GroupID: groupProject,
		Long: `Point the tables of a local catalog at their files, after its folder was moved or copied. Iceberg
records absolute paths, so until then Firn refuses to use them. Every version is kept, no rows are
rewritten, and nothing in the old place is read or changed.`,
		Example: `  mv my-catalog /data/ && cd /data/my-catalog
  firn repair`,
		Args: arguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			p, m, err := a.halves()
			var tables, more []table.Identifier
			if err == nil && p != nil {
				tables, err = p.Repair(cmd.Context())
			}
			if err == nil && m != nil {
				more, err = m.Repair(cmd.Context())
			}
			if err != nil {
				return err
			}
			names := []string{}
			for _, ident := range append(tables, more...) {
				names = append(names, strings.Join(ident, "."))
			}
			return a.show(object{"repaired": names}, func(out *render.Printer) {
				if len(names) == 0 {
					out.Printf("Nothing to repair: every table is where the catalog says.\n")
				}
				for _, name := range names {
					out.Printf("%s %s\n", render.Green.On("repaired"), name)
				}
			})
		},
	})
}
