package cli

import (
	"context"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"github.com/firn/firn/cmd/firn/internal/render"
	"github.com/firn/firn/collection"
	"github.com/firn/firn/internal/format"
	"github.com/firn/firn/internal/format/sink"
	"github.com/firn/firn/internal/iceberg/storage"
	"github.com/firn/firn/internal/publish/tiles"
	"github.com/firn/firn/internal/worktree"
)

// Formats that only the command line has.
const (
	formatTable collection.Format = "table"
	formatHTML  collection.Format = "html"
)

// output is where a command's rows go, and as what.
type output struct {
	collection.WriteOptions
	path   string
	format string
	force  bool
}

func (o *output) addFlags(flags *pflag.FlagSet, formats string) {
	flags.StringVarP(&o.path, "output", "o", "", "write to this `file`, or with - to standard output")
	flags.StringVar(&o.format, "format", "", "`kind` of output, if the file's extension does not say: "+formats)
	flags.BoolVarP(&o.force, "force", "f", false, "write even over a working file with unrecorded edits")
	flags.BoolVar(&o.Verbatim, "verbatim", false, "in CSV, do not put an apostrophe before text that a spreadsheet would run")
	flags.BoolVar(&o.KeepCRS, "keep-crs", false, "in GeoJSON, keep the stored coordinates and name their CRS")
}

func (o *output) setMaxZoom(text string) error {
	zoom, err := strconv.Atoi(text)
	if o.MaxZoom = &zoom; err != nil || zoom < 0 || zoom > tiles.MaxZoom {
		return fmt.Errorf("give a whole number from 0 to %d", tiles.MaxZoom)
	}
	return nil
}

// resolve works out the format from --format or the file name. It stays empty if neither was given.
func (o *output) resolve(a *app, extra collection.Format) error {
	if o.format == "json" { // the global flag, which this one hides
		a.json, o.format = true, ""
	}
	name := "." + o.format
	if o.format == "" {
		name = o.path
	}
	format, known := collection.FormatOf(name)
	if extra != "" && strings.HasSuffix(strings.ToLower(name), "."+string(extra)) {
		format, known = extra, true
	}
	names := formatNames(extra)
	switch o.Format = format; {
	case o.MaxZoom != nil && format != collection.PMTiles:
		return usagef("--max-zoom is for tiles; name a .pmtiles file with -o")
	case o.KeepCRS && format == collection.PMTiles:
		return usagef("tiles are always in Web Mercator; leave out --keep-crs")
	case o.path == "" && o.format == "":
	case !known && o.format != "":
		return usagef("--format is one of %s, not %q", names, o.format)
	case !known:
		return usagef("the name %q does not tell the format; give --format, one of %s", storage.MaskURI(o.path), names)
	case format == formatTable && !o.toStdout():
		return usagef("a table is only printed; write a file as one of %s", formatNames(""))
	case format == collection.Shapefile && o.toStdout():
		return usagef("a Shapefile is several files; name a .shp file with -o, or give --format shz to zip it")
	case format != extra && !format.IsText() && o.toStdout() && render.IsTerminal(a.stdout):
		return usagef("%s is not for a terminal; name a file with -o", format)
	}
	return nil
}

// formatNames lists the formats of files, and one more that a command has.
func formatNames(extra collection.Format) string {
	var names []string
	for _, name := range append(format.Outputs(), extra) {
		names = append(names, string(name))
	}
	return strings.TrimSuffix(strings.Join(names, ", "), ", ")
}

func (o *output) toStdout() bool { return o.path == "" || o.path == "-" }

// write writes the output file atomically, and records it in the project so that adds skip it. The id names the collection
// that the rows are from, if any.
func (o *output) write(ctx context.Context, a *app, id string, content func(io.Writer) error) error {
	if o.toStdout() && a.json {
		return usagef("--json and the rows cannot both go to standard output; name a file with -o")
	}
	if info, err := os.Stat(o.path); !o.toStdout() && err == nil && !info.Mode().IsRegular() { // a pipe or a device cannot be replaced
		stream, err := os.OpenFile(o.path, os.O_WRONLY, 0)
		if err != nil {
			return err
		}
		defer stream.Close()
		return content(stream)
	}
	if a.loadedTable != nil {
		id = ""
	}
	if a.opened == nil && o.toStdout() {
		return content(a.stdout)
	} else if a.opened == nil { // a table needs no project
		return sink.WriteFile(o.path, nil, func(file *sink.File) error { return content(file) })
	}
	backend, err := a.opened.Backend(ctx)
	if err != nil {
		return err
	}
	tree := &worktree.Tree{Root: a.opened.Root, Backend: backend}
	if o.toStdout() {
		return writeStream(ctx, tree, id, a.stdout, content)
	}
	if !o.force {
		if err := tree.CheckOutput(ctx, o.path); err != nil {
			return err
		}
	}
	var hasher worktree.OutputHasher
	streams := o.Format == collection.GeoParquet || o.Format.IsText() // the other writers need the file itself
	err = sink.WriteFile(o.path, nil, func(file *sink.File) error {
		if streams {
			return content(io.MultiWriter(file, &hasher))
		}
		return content(file)
	})
	written := hasher.Output()
	if err == nil && !streams {
		if _, outside := tree.Relative(o.path); outside != nil {
			return nil //nolint:nilerr // no add will come across it, and it would have to be read back from the disk
		}
		written, err = worktree.OutputOf(o.path)
	}
	if err == nil {
		tree.NoteOutput(ctx, written, id, o.path)
	}
	return err
}

// writeStream writes to a stream. If the shell has redirected that to a file, it records the file so that adds skip it.
func writeStream(ctx context.Context, tree *worktree.Tree, id string, out io.Writer, content func(io.Writer) error) error {
	stream, isFile := out.(*os.File)
	if !isFile {
		return content(out)
	}
	if info, err := stream.Stat(); err != nil || !info.Mode().IsRegular() {
		return content(out)
	}
	var hasher worktree.OutputHasher
	err := content(io.MultiWriter(out, &hasher))
	if err == nil {
		tree.NoteOutput(ctx, hasher.Output(), id, "")
	}
	return err
}
