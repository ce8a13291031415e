package cli

import (
	"context"
	"io"
	"os"
	"strings"

	"github.com/spf13/pflag"

	"github.com/firn/firn/cmd/firn/internal/render"
	"github.com/firn/firn/collection"
	"github.com/firn/firn/internal/format"
	"github.com/firn/firn/internal/format/sink"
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
	flags.StringVar(&o.format, "format", "", "`kind` of output, if the file's name does not tell: "+formats)
	flags.BoolVarP(&o.force, "force", "f", false, "write even over a working file with unrecorded edits")
	flags.BoolVar(&o.Verbatim, "verbatim", false, "in CSV, do not put an apostrophe before text that a spreadsheet would run")
}

// resolve settles the format, which stays empty if neither flag was given.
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
	case o.path == "" && o.format == "":
	case !known && o.format != "":
		return usagef("--format is one of %s, not %q", names, o.format)
	case !known:
		return usagef("the name %q does not tell the format; give --format, one of %s", o.path, names)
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

// write makes the file whole or not at all.
func (o *output) write(ctx context.Context, a *app, content func(io.Writer) error) error {
	if o.toStdout() {
		if a.json {
			return usagef("--json and the rows cannot both go to standard output; name a file with -o")
		}
		return content(a.stdout)
	}
	if info, err := os.Stat(o.path); err == nil && !info.Mode().IsRegular() { // a pipe or a device cannot be replaced
		stream, err := os.OpenFile(o.path, os.O_WRONLY, 0)
		if err != nil {
			return err
		}
		defer stream.Close()
		return content(stream)
	}
	if !o.force {
		if err := a.opened.CheckOutput(ctx, o.path); err != nil {
			return err
		}
	}
	if err := sink.WriteFile(o.path, nil, func(file *sink.File) error { return content(file) }); err != nil {
		return err
	}
	return a.opened.NoteOutput(ctx, o.path)
}

// writeExport writes rows of a collection, which remembers them if they go to a file, also through the shell's >.
func (o *output) writeExport(ctx context.Context, a *app, id string, content func(io.Writer) error) error {
	return o.write(ctx, a, func(w io.Writer) error {
		if o.Format != collection.GeoParquet && !o.Format.IsText() { // their writers need the file itself
			return content(w)
		}
		if stream, ok := w.(*os.File); ok {
			if info, err := stream.Stat(); err != nil || !info.Mode().IsRegular() {
				return content(w)
			}
		}
		return a.opened.WriteExport(ctx, id, w, content)
	})
}
