package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/firn/firn/cmd/firn/internal/render"
	"github.com/firn/firn/project"
)

func newInfoCommand(a *app) *cobra.Command {
	var version string
	cmd := &cobra.Command{
		Use:     "info [TARGET]",
		Short:   "Describe the project, a collection, a file or any table",
		GroupID: groupProject,
		Example: `  firn info
  firn info roads
  firn info roads/2024.parquet
  firn info sales.orders --version audit`,
		Args: arguments,
		RunE: func(cmd *cobra.Command, args []string) error {
			if tbl, err := a.table(cmd.Context(), argument(args, 0)); err != nil {
				return err
			} else if tbl != nil {
				return a.showTableInfo(cmd.Context(), args[0], version)
			} else if version != "" {
				return usagef("--version and --as-of go with a table, such as portolake.roads")
			}
			p, err := a.project()
			if err != nil {
				return err
			}
			info, err := p.Info(cmd.Context(), argument(args, 0))
			if err != nil {
				return err
			}
			var facts factSheet
			var data any
			switch c, f := info.Collection, info.File; {
			case c != nil:
				data = c
				facts.about("Collection", c.ID, c.Title, c.Description)
				facts.add("Table", &c.Table)
				facts.add("Metadata", &c.Metadata)
				facts.add("Files", new(render.Number(c.Assets)+" ("+render.Bytes(c.Size)+")"))
				facts.contents(c.Contents)
			case f != nil:
				data = f
				facts.about("File", f.Path, "", "")
				facts.add("Format", new(f.Format+" ("+render.Bytes(f.Size)+")"))
				facts.add("Status", new(string(f.State)))
				facts.contents(f.Contents)
			default:
				data = info.Catalog
				facts.about("Catalog", info.Catalog.ID, info.Catalog.Title, info.Catalog.Description)
				facts.add("Backend", &info.Catalog.Backend)
				facts.add("Collections", new(render.Number(info.Catalog.Collections)))
			}
			return a.show(data, func(out *render.Printer) {
				facts.print(out)
				if c := info.Collection; c != nil && c.DuckDB != "" {
					out.Printf("\n%s\n%s\n", render.Dim.On("In DuckDB:"), c.DuckDB)
					out.Printf("%s\n%s\n", render.Dim.On("In Python:"), c.PyIceberg)
				}
			})
		},
	}
	cmd.Flags().StringVar(&version, "version", "", "describe a table at this tag, branch or snapshot `id`")
	a.asOfFlag(cmd, &version)
	return a.catalogFlags(cmd)
}

// factSheet is a list of labelled lines. Lines with an empty value are left out.
type factSheet struct {
	table   render.Table
	columns []project.Column
}

func (s *factSheet) print(out *render.Printer) {
	if out.Table(&s.table); len(s.columns) > 0 {
		columns := render.Table{Header: []string{"COLUMN", "TYPE"}}
		for _, column := range s.columns {
			columns.Row(column.Name, column.Type)
		}
		out.Printf("\n")
		out.Table(&columns)
	}
}

func (s *factSheet) add(label string, value *string) {
	if value != nil && *value != "" {
		s.table.Row(render.Dim.On(label), *value)
	}
}

func (s *factSheet) about(kind, id, title, description string) {
	s.table.Row(render.Dim.On(kind), render.Bold.On(id))
	s.add("Title", &title)
	if description != title {
		s.add("Description", &description)
	}
}

func (s *factSheet) contents(c project.Contents) {
	s.add("Version", c.Version)
	if c.Rows != nil {
		s.add("Rows", new(render.Number(*c.Rows)))
	}
	s.add("Geometry", c.Geometry)
	s.add("CRS", c.CRS)
	if c.Box != nil {
		s.add("Extent", new(fmt.Sprintf("%.7g,%.7g,%.7g,%.7g", c.Box[0], c.Box[1], c.Box[2], c.Box[3])))
	}
	s.columns = c.Columns
}
