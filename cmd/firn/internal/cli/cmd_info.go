package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/firn/firn/cmd/firn/internal/render"
	"github.com/firn/firn/project"
)

func newInfoCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:     "info [TARGET]",
		Short:   "Describe the project, a collection or a file",
		GroupID: groupProject,
		Example: `  firn info
  firn info roads
  firn info roads/2024.parquet`,
		Args: arguments,
		RunE: func(cmd *cobra.Command, args []string) error {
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
				out.Table(&facts.table)
				if len(facts.columns) > 0 {
					columns := render.Table{Header: []string{"COLUMN", "TYPE"}}
					for _, column := range facts.columns {
						columns.Row(column.Name, column.Type)
					}
					out.Printf("\n")
					out.Table(&columns)
				}
				if c := info.Collection; c != nil && c.DuckDB != "" {
					out.Printf("\n%s\n%s\n", render.Dim.On("In DuckDB:"), c.DuckDB)
					out.Printf("%s\n%s\n", render.Dim.On("In Python:"), c.PyIceberg)
				}
			})
		},
	}
}

// factSheet is labelled lines, without those that have nothing to say.
type factSheet struct {
	table   render.Table
	columns []project.Column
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
