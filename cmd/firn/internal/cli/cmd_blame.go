package cli

import (
	"slices"

	"github.com/spf13/cobra"

	"github.com/firn/firn/collection"
)

const blameCommand = "blame"

func newBlameCommand(a *app) *cobra.Command {
	return newReadingCommand(a, false, &cobra.Command{
		Use:   blameCommand + " COLLECTION",
		Short: "Show which version last changed each row, by whom and when",
		Long: `Show each row with the version that gave it its present values, that version's author, and its
time. They are the columns _version, _author and _time, which --where can test too.

It takes the filters and writes the formats of 'firn query'.`,
		Example: `  firn blame parcels --where "id = 1042"
  firn blame parcels --where "_author LIKE 'Ann%'" --columns id,owner
  firn blame parcels --bbox 2.1,41.3,2.3,41.5 -o blame.geojson`,
	})
}

// withBlame adds blame's columns to a view, and to those that were asked for.
func (r *reading) withBlame(a *app, view *collection.View) (*collection.View, error) {
	blamed, err := view.Blame(int64(a.memory))
	if err != nil {
		return nil, err
	}
	if a.warn(blamed.Notices...); r.Columns != nil {
		unnamed := slices.DeleteFunc(blamed.Columns, func(name string) bool { return slices.Contains(r.Columns, name) })
		r.Columns = append(unnamed, r.Columns...)
	}
	return blamed.View, nil
}
