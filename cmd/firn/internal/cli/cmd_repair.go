package cli

import (
	"fmt"
	"strings"

	"github.com/apache/iceberg-go/table"
	"github.com/spf13/cobra"

	"github.com/firn/firn/cmd/firn/internal/render"
	"github.com/firn/firn/collection"
)

func newRepairCommand(a *app) *cobra.Command {
	return a.migrationFlags(&cobra.Command{
		Use:     "repair",
		Short:   "Repair a project after a move, or after losing its _firn folders",
		GroupID: groupProject,
		Long: `Repair two kinds of damage. Every version is kept, and no rows are rewritten.

Iceberg records absolute paths, so Firn refuses to use a project that was moved or copied.
This command points the tables at their new location. It does not touch the old one.

Another engine's cleanup can delete a table's _firn folder. This command rebuilds the version
records from the table. It also stores files without rows again, such as rasters, if it finds
the same content anywhere in the project.`,
		Example: `  mv my-catalog /data/ && cd /data/my-catalog
  firn repair`,
		Args: arguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			p, m, err := a.projectAndMigrations()
			var tables, more []table.Identifier
			if err == nil && p != nil {
				tables, err = p.Repair(cmd.Context())
			}
			var mended []*collection.Repaired
			if err == nil && p != nil {
				mended, err = p.RepairFiles(cmd.Context())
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
			lost := 0
			for _, r := range mended {
				a.warn(r.Notices...)
				r.Records, r.Copies, r.Lost, lost = orEmpty(r.Records), orEmpty(r.Copies), orEmpty(r.Lost), lost+len(r.Lost)
			}
			err = a.show(object{"repaired": names, "collections": orEmpty(mended)}, func(out *render.Printer) {
				if len(names)+len(mended) == 0 {
					out.Printf("Nothing to repair: every table is where the catalog says, and has all of Firn's files.\n")
				}
				for _, name := range names {
					out.Printf("%s %s\n", render.Green.On("repaired"), name)
				}
				for _, r := range mended {
					a.printRepaired(r)
				}
			})
			if err == nil && lost > 0 {
				err = fmt.Errorf("no working file has the content of %s. Put it anywhere in the project and repair again, or prune the versions that have it", render.Count(lost, "lost file"))
			}
			return err
		},
	})
}

func (a *app) printRepaired(r *collection.Repaired) {
	a.out.Printf("%s\n", render.Bold.On(r.Collection))
	list := a.newFileList()
	if len(r.Records) > 0 {
		list.add(render.Green.On("rebuilt"), render.Count(len(r.Records), "record"), render.Some(r.Records, 3))
	}
	for _, c := range r.Lost {
		list.add(render.Red.On("lost"), c.Asset, "as in "+c.Version)
	}
	for _, c := range r.Copies {
		list.add(render.Green.On("put back"), c.Asset, "as in "+c.Version)
	}
	list.print()
}
