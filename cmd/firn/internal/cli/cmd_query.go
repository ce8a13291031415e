package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"io"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/spf13/cobra"

	"github.com/firn/firn/cmd/firn/internal/render"
	"github.com/firn/firn/collection"
	"github.com/firn/firn/internal/follow/postgis"
	"github.com/firn/firn/internal/geo"
	"github.com/firn/firn/internal/iceberg/columns"
	"github.com/firn/firn/internal/iceberg/scan"
)

const (
	previewRows = 40
	cellWidth   = 40
	// maxHeldBytes limits the rows of a table or of --json, which are built in memory.
	maxHeldBytes = 100 << 20
)

// reading is the flags of query and export, which differ only in where the rows go by default.
type reading struct {
	collection.Query
	output
	version, bbox string
	table         string // in PostGIS
	count, blame  bool
}

func newQueryCommand(a *app) *cobra.Command {
	return newReadingCommand(a, false, &cobra.Command{
		Use:   "query COLLECTION",
		Short: "Find rows by place and by value",
		Long: `Find rows by place and by value, reading only the files and row groups that can hold them.
It prints a table on a terminal and CSV into a pipe; -o writes any format of 'firn export'.

--where takes =, !=, <, <=, >, >=, IN (...), BETWEEN, LIKE, ILIKE and IS NULL, joined by AND, OR
and NOT. Text and dates go in single quotes, and odd column names in double quotes.`,
		Example: `  firn query roads --bbox 2.1,41.3,2.3,41.5
  firn query roads --where "lanes >= 2 AND name LIKE 'Av%'" --columns name,lanes
  firn query roads --version 1.0.0 --count
  firn query roads --bbox 170,-20,-170,-10 -o fiji.geojson`,
	})
}

func newExportCommand(a *app) *cobra.Command {
	return newReadingCommand(a, true, &cobra.Command{
		Use:   "export COLLECTION -o FILE",
		Short: "Write a version as GeoParquet, GeoPackage or another format",
		Long: `Write a version as a file, whose name tells the format. It takes the filters of 'firn query'.

  .parquet             GeoParquet 1.1
  .gpkg                GeoPackage, with a spatial index
  .fgb                 FlatGeobuf, with a spatial index
  .shp, .shp.zip       Shapefile, loose or zipped
  .geojson, .geojsonl  GeoJSON, whole or with a feature on each line
  .csv                 CSV with WKT
  postgresql://...     a new PostGIS table, loaded in one transaction; --force replaces one that exists
  .pmtiles             vector tiles, for web maps

GeoJSON is in longitude and latitude unless you give --keep-crs. Tiles are in Web Mercator, and the
others are in the stored CRS.

--asset gets one asset back: its rows or, if it has none, its bytes.`,
		Example: `  firn export roads -o roads.parquet
  firn export roads -o old.gpkg --version 1.0.0
  firn export roads -o centre.geojson --bbox 2.1,41.3,2.3,41.5
  firn export roads -o map.pmtiles --max-zoom 12
  firn export roads --asset survey.pdf -o survey.pdf`,
	})
}

func newReadingCommand(a *app, needsOutput bool, cmd *cobra.Command) *cobra.Command {
	r := reading{blame: cmd.Name() == blameCommand}
	cmd.GroupID, cmd.Args = groupRead, arguments
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		switch {
		case needsOutput && r.path == "" && r.format == "" && !r.count:
			return usagef("name the file to write with -o, such as -o out.parquet")
		case r.table != "" && !postgis.IsAddress(r.path):
			return usagef("--table is for -o postgresql://...")
		case r.count && r.path != "":
			return usagef("--count writes no file; leave out -o")
		case cmd.Flags().Changed("limit") && r.Limit < 1:
			return usagef("--limit must be at least 1")
		case cmd.Flags().Changed("where") && strings.TrimSpace(r.Where) == "":
			return usagef("--where is empty")
		}
		if cmd.Flags().Changed("bbox") {
			if r.BBox, err = parseBox(r.bbox); err != nil {
				return err
			}
		}
		r.Columns = trimmed(r.Columns)
		return r.run(cmd.Context(), a, args[0])
	}
	flags := cmd.Flags()
	flags.StringVar(&r.bbox, "bbox", "", "only features whose bounding box intersects `xmin,ymin,xmax,ymax`, in longitude and latitude")
	flags.BoolVar(&r.Native, "native", false, "--bbox is in the collection's own coordinates")
	flags.StringVar(&r.Where, "where", "", "only rows that meet this `condition`")
	flags.StringSliceVar(&r.Columns, "columns", nil, "only the columns with these `names`")
	flags.Int64Var(&r.Limit, "limit", 0, "at most `N` rows")
	flags.StringVar(&r.version, "version", "", "read this `version`, not the current one")
	a.asOfFlag(cmd, &r.version)
	flags.StringVar(&r.Asset, "asset", "", "only the asset with this `name`")
	flags.BoolVar(&r.count, "count", false, "print only the number of rows")
	flags.BoolVar(&r.Covering, "covering", false, "in GeoParquet, add a bbox column that lets other readers skip rows")
	flags.Func("max-zoom", "in PMTiles, the top `zoom`, which has every feature (default: chosen from the data)", r.setMaxZoom)
	flags.StringVar(&r.table, "table", "", "with -o postgresql://..., the `name` of the table; by default the collection's")
	r.addFlags(flags, formatNames(formatTable))
	if r.blame {
		return cmd
	}
	cmd.Long += "\n\n" + anyTableHelp
	return a.catalogFlags(cmd)
}

func trimmed(names []string) []string {
	for i, name := range names {
		names[i] = strings.TrimSpace(name)
	}
	return names
}

// parseBox takes a box as it is copied from STAC or a map: with brackets, commas or spaces.
func parseBox(text string) ([]float64, error) {
	var box []float64
	for _, part := range strings.FieldsFunc(strings.ReplaceAll(text, "−", "-"), func(c rune) bool { return strings.ContainsRune(",; \t\n[]()", c) }) {
		number, err := strconv.ParseFloat(part, 64)
		if err != nil {
			return nil, usagef("--bbox: %q is not a number", part)
		}
		box = append(box, number)
	}
	if len(box) != 4 {
		return nil, usagef("--bbox takes four numbers, xmin,ymin,xmax,ymax, with a point for decimals; %q has %d", text, len(box))
	}
	return box, nil
}

func (r *reading) run(ctx context.Context, a *app, idOrPath string) error {
	view, err := a.view(ctx, idOrPath, r.version)
	if err != nil {
		return err
	}
	if r.blame && a.loadedTable != nil {
		return usagef("blame needs the versions of a collection; 'firn log %s' lists a table's commits", idOrPath)
	}
	if r.blame {
		if view, err = r.withBlame(a, view); err != nil {
			return err
		}
	}
	data := object{"collection": view.Collection, "version": view.Version.Number}
	if r.Asset != "" {
		if r.Asset, err = view.FindAsset(r.Asset); err != nil {
			return err
		}
		unfiltered := !r.blame && r.BBox == nil && r.Where == "" && r.Columns == nil && r.Limit == 0
		if data["asset"] = r.Asset; view.Assets[r.Asset].Format == "" && r.path != "" && unfiltered && !postgis.IsAddress(r.path) {
			return r.copyAsset(ctx, a, view, data)
		}
	}
	if postgis.IsAddress(r.path) {
		return r.loadPostGIS(ctx, a, view, data)
	}
	if err := r.resolve(a, formatTable); err != nil {
		return err
	}
	if r.Format == "" && !a.json {
		r.Format = collection.CSV
		if render.IsTerminal(a.stdout) {
			r.Format = formatTable
		}
	}
	preview := r.Format == formatTable && r.Limit == 0 && !r.count && render.IsTerminal(a.stdout)
	if preview {
		r.Limit = previewRows + 1
	}
	if !r.toStdout() || r.count || !render.IsTerminal(a.stdout) { // a progress bar would be mixed in with the rows
		r.Progress = a.progress.Update
	}
	selection, err := view.Select(ctx, r.Query)
	if err != nil {
		return err
	}
	defer selection.Close()
	var text func(*render.Printer)
	switch {
	case r.count:
		data["count"], err = selection.Count(ctx)
		text = func(out *render.Printer) { out.Printf("%d\n", data["count"]) }
	case r.toStdout() && a.json && r.Format == "":
		err = holdJSON(ctx, selection, data)
	case r.Format == formatTable && !a.json:
		text, err = holdTable(ctx, selection, preview)
	default:
		text, err = r.writeRows(ctx, a, view.Collection, selection, data)
	}
	if err != nil {
		return err
	}
	data["stats"] = selection.Stats()
	a.warn(selection.Notices()...)
	defer a.printStats(selection.Stats())
	return a.show(data, text)
}

func (r *reading) copyAsset(ctx context.Context, a *app, view *collection.View, data object) error {
	if err := r.write(ctx, a, "", func(w io.Writer) error { return view.CopyAsset(ctx, w, r.Asset) }); err != nil || r.toStdout() {
		return err
	}
	size := view.Assets[r.Asset].Size
	data["output"], data["size_bytes"] = r.path, size
	return a.show(data, func(out *render.Printer) {
		out.Printf("Wrote %s of %s %s to %s (%s).\n", r.Asset, view.Collection, view.Version.Number, render.Bold.On(r.path), render.Bytes(size))
	})
}

func (r *reading) writeRows(ctx context.Context, a *app, id string, selection *collection.Selection, data object) (func(*render.Printer), error) {
	var written *collection.Written
	err := r.write(ctx, a, id, func(w io.Writer) (err error) {
		written, err = selection.Write(ctx, w, r.WriteOptions)
		return err
	})
	if err != nil {
		return nil, err
	}
	a.warn(written.Notices...)
	data["count"], data["output"], data["format"] = written.Rows, r.path, r.Format
	return func(out *render.Printer) {
		if !r.toStdout() {
			out.Printf("Wrote %s of %s %s to %s.\n", render.Count(written.Rows, "row"), data["collection"], data["version"], render.Bold.On(r.path))
		}
	}, nil
}

// holdRows calls add for each row. That keeps the row in memory and returns its size, and holdRows fails
// once the total passes maxHeldBytes.
func holdRows(ctx context.Context, selection *collection.Selection, add func(batch arrow.RecordBatch, row int) (int, error)) error {
	held := 0
	return selection.Read(ctx, func(batch arrow.RecordBatch) error {
		for row := range int(batch.NumRows()) {
			size, err := add(batch, row)
			if held += size; err == nil && held > maxHeldBytes {
				err = usagef("these are too many rows to print this way; use --limit, or write them with -o")
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// wktOf returns a geometry as text, or nil for null and for any other column.
func wktOf(meta *geo.Metadata, batch arrow.RecordBatch, column, row int) ([]byte, error) {
	if values, ok := batch.Column(column).(*array.Binary); ok && values.IsValid(row) && meta.Column(batch.ColumnName(column)) != nil {
		return geo.AppendWKT(nil, values.Value(row))
	}
	return nil, nil
}

func holdJSON(ctx context.Context, selection *collection.Selection, data object) error {
	rows, meta := []json.RawMessage{}, selection.Geo()
	err := holdRows(ctx, selection, func(batch arrow.RecordBatch, row int) (int, error) {
		text := []byte{'{'}
		for i, values := range batch.Columns() {
			text = append(columns.AppendJSONString(columns.AppendComma(text), batch.ColumnName(i)), ':')
			if wkt, err := wktOf(meta, batch, i, row); err != nil {
				return 0, err
			} else if wkt != nil {
				text = columns.AppendJSONString(text, string(wkt))
			} else {
				text = columns.AppendJSON(text, values, row)
			}
		}
		rows = append(rows, append(text, '}'))
		return 2 * len(text), nil
	})
	data["count"], data["rows"] = len(rows), rows
	return err
}

func holdTable(ctx context.Context, selection *collection.Selection, preview bool) (func(*render.Printer), error) {
	schema, err := selection.Schema()
	if err != nil {
		return nil, err
	}
	table, count, meta := &render.Table{MaxWidth: cellWidth}, 0, selection.Geo()
	for i, field := range schema.Fields() {
		if table.Header = append(table.Header, field.Name); columns.IsNumber(field.Type) {
			table.Right = append(table.Right, i)
		}
	}
	err = holdRows(ctx, selection, func(batch arrow.RecordBatch, row int) (int, error) {
		cells := make([]any, batch.NumCols())
		for i, values := range batch.Columns() {
			text, err := wktOf(meta, batch, i, row)
			if err != nil {
				return 0, err
			} else if text == nil {
				text = columns.AppendText(nil, values, row)
			}
			if cells[i] = string(text[:min(len(text), 8*cellWidth)]); columns.IsNull(values, row) {
				cells[i] = render.Dim.On("null")
			}
		}
		if count++; !preview || count <= previewRows {
			table.Row(cells...)
		}
		return len(cells) * 2 * cellWidth, nil
	})
	return func(out *render.Printer) {
		out.Table(table)
		footer := render.Count(count, "row")
		if preview && count > previewRows {
			footer = "The first " + render.Count(previewRows, "row") + "; --count counts them all, --limit shows more and -o writes them."
		}
		out.Printf("%s\n", render.Dim.On(footer))
	}, err
}

// printStats says, with -v, how much reading was skipped.
func (a *app) printStats(s scan.Stats) {
	if a.verbose && !a.json {
		a.log.Printf("Read %s of %s (%.1f%%); skipped %s of %s, and %s of %s in the others.\n",
			render.Bytes(s.BytesRead), render.Bytes(s.Bytes), 100*float64(s.BytesRead)/float64(cmp.Or(s.Bytes, 1)),
			render.Number(s.Files-s.FilesRead), render.Count(s.Files, "file"),
			render.Number(s.RowGroups-s.RowGroupsRead), render.Count(s.RowGroups, "row group"))
	}
}
