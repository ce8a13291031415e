package cli

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/firn/firn/change"
	"github.com/firn/firn/cmd/firn/internal/render"
	"github.com/firn/firn/project"
)

func newAddCommand(a *app) *cobra.Command {
	var opts project.AddOptions
	var hints []string
	cmd := &cobra.Command{
		Use:     "add PATH...",
		Short:   "Record new and changed files as a version",
		GroupID: groupCommon,
		Long: `Record new and changed files as a new version of their collection. A collection is a folder of
data files, and Firn stores its rows in one Iceberg table.

Only the rows that changed are stored. New rows and columns make a minor version, and a change
that can break readers makes a major one. If any file is invalid, nothing changes.

Tabular and vector files are stored as rows, and any other file is stored byte for byte. A file
with several layers makes one collection for each layer. Files listed in .firnignore are skipped.

If a new file looks like a replacement for a tracked one, the add stops. Pass --replace with the
old file's path, or --new to keep the rows of both.

If someone else has changed the same file, the edits are merged. If they conflict, nothing is
committed until you run 'firn resolve'.`,
		Example: `  firn add boundaries/data.parquet -m "First import"
  firn add roads --dry-run
  firn add parcels --key parcel_id
  firn add parcels/november.gpkg --replace parcels/october.gpkg
  firn add parcels/cadastre.gpkg --layer parcels
  firn add stops/stops.csv --crs EPSG:25831
  firn add roads --rename-hint name:street_name`,
		Args: arguments,
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if opts.Renames, err = change.ParseRenameHints(hints); err != nil {
				return usageError{err}
			}
			return runAdd(cmd, a, args, opts)
		},
	}
	flags := cmd.Flags()
	versionFlags(flags, &opts)
	readingFlags(flags, &opts, &hints)
	flags.StringSliceVar(&opts.Key, "key", nil, "the `columns` that identify a row from now on, with commas between them")
	flags.BoolVar(&opts.NoKey, "no-key", false, "leave the collection without a key")
	flags.BoolVar(&opts.NoRows, "no-rows", false, "keep the files as bytes, whatever their formats")
	flags.BoolVar(&opts.Rows, "rows", false, "read the rows of files that have been kept as bytes")
	exclusive(cmd, "rows", "no-rows")
	flags.StringVar(&opts.Base, "base", "", "the `version` that a file is an edit of, where Firn cannot tell")
	wholeRowsFlag(flags, &opts.WholeRows)
	exclusive(cmd, "key", "no-key")
	flags.Func("datetime", "the `time` that the data describes, for STAC", func(text string) (err error) {
		for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05", time.DateTime, time.DateOnly} {
			if opts.Time, err = time.Parse(layout, text); err == nil {
				return nil
			}
		}
		return errors.New("write it as 2024-06-15 or 2024-06-15T10:30:00Z")
	})
	flags.Func("merge-strategy", "a `rule` for titles edited in collection.json: smart and keep leave them, overwrite resets them", func(text string) error {
		if opts.OverwriteSTAC = text == "overwrite"; !opts.OverwriteSTAC && text != "smart" && text != "keep" {
			return errors.New("it is smart, keep or overwrite")
		}
		return nil
	})
	ignoreFlags(flags, "workers=", "reconvert", "no-thumbnails", "no-pmtiles")
	refuseFlags(flags, "item-id=", "thumbnails", "force-thumbnails", "pmtiles", "force-pmtiles", "stac-geoparquet")
	return cmd
}

// versionFlags are those of the commands that make a version from files.
func versionFlags(flags *pflag.FlagSet, opts *project.AddOptions) {
	flags.StringVarP(&opts.Message, "message", "m", "", "say what changed")
	flags.BoolVar(&opts.Breaking, "breaking", false, "make a major version, whatever changed")
	flags.BoolVarP(&opts.DryRun, "dry-run", "n", false, "read and check everything, and write nothing")
	flags.BoolVarP(&opts.Force, "force", "f", false, "add files that are unchanged, ignored or from another version too")
}

// readingFlags say what the files are, and how they are read.
func readingFlags(flags *pflag.FlagSet, opts *project.AddOptions, hints *[]string) {
	flags.StringVar(&opts.Replace, "replace", "", "the tracked `file` that the new file replaces")
	flags.BoolVar(&opts.New, "new", false, "add new files as extra rows, even if they look like replacements")
	flags.BoolVar(&opts.NewHistory, "new-history", false, "start a new history, although the folder's versions are in another catalog")
	flags.StringVar(&opts.Layer, "layer", "", "read only this `layer` or sheet, into the folder's own collection")
	flags.StringVar(&opts.Encoding, "encoding", "", "the `encoding` of a CSV file or Shapefile that is not UTF-8, such as windows-1252")
	flags.BoolVar(&opts.Linearize, "linearize", false, "store circular arcs as short straight lines")
	flags.StringVar(&opts.CRS, "crs", "", "the files' true `CRS`, as a code or WKT; coordinates are not changed")
	flags.StringArrayVar(hints, "rename-hint", nil, "a column was renamed, as `old:new`; may be repeated")
}

func runAdd(cmd *cobra.Command, a *app, paths []string, opts project.AddOptions) error {
	for _, name := range paths {
		if _, err := os.Stat(name); errors.Is(err, fs.ErrNotExist) {
			return usagef("%s does not exist", name)
		}
	}
	p, err := a.project()
	if err != nil {
		return err
	}
	result, err := p.Add(cmd.Context(), paths, opts)
	return a.showAdded(result, opts.DryRun, err)
}

// showAdded shows what an add did, and returns its error.
func (a *app) showAdded(result *project.Added, dryRun bool, err error) error {
	if result == nil || err != nil && len(result.Collections) == 0 {
		return a.stoppedBy(err)
	}
	added, skipped := []object{}, []string{}
	for _, o := range result.Collections {
		extent := project.Extent(o.View)
		for _, key := range changesOf(o) {
			asset, kind := o.View.Assets[key], "other"
			switch {
			case asset.Raster != nil:
				kind = "raster"
			case asset.Format != "" && o.View.Geo != nil:
				kind = "vector"
			case asset.Format != "":
				kind = "tabular"
			}
			added = append(added, object{
				"item_id": strings.TrimSuffix(key, path.Ext(key)), "collection_id": o.Collection, "format_type": kind, "bbox": extent,
				"path": path.Join(o.Collection, key), "rows": asset.Rows, "version": o.View.Version.Number,
			})
		}
		for _, key := range o.Unchanged {
			skipped = append(skipped, path.Join(o.Collection, key))
		}
	}
	a.warn(result.Notices...)
	data := object{"added": added, "skipped": skipped, "failures": failuresOf(err), "versions": a.versionsMade(result.Collections), "dry_run": dryRun}
	return errors.Join(err, a.show(data, func(out *render.Printer) {
		if len(result.Collections) == 0 {
			out.Printf("Nothing to add.\n")
		}
		for _, o := range result.Collections {
			a.printOutcome(o, dryRun)
		}
	}))
}

// failuresOf lists the collections that a run left unfinished.
func failuresOf(err error) []object {
	partial, ok := errors.AsType[*project.PartialError](err)
	if !ok {
		return []object{}
	}
	failures := []object{{"path": partial.Failed, "error": partial.Err.Error()}}
	for _, id := range partial.Untried {
		failures = append(failures, object{"path": id, "error": "not tried"})
	}
	return failures
}

func changesOf(o project.Outcome) []string {
	if !o.Created {
		return nil
	}
	return o.View.Version.Changes
}

// versionsMade prints the outcomes' notices, and returns their versions for JSON.
func (a *app) versionsMade(outcomes []project.Outcome) []object {
	versions := []object{}
	for _, o := range outcomes {
		a.warn(o.Notices...)
		if o.Created {
			versions = append(versions, object{
				"collection": o.Collection, "version": o.View.Version.Number, "previous_version": orNull(o.Previous),
				"breaking": o.View.Version.Breaking, "rows": o.View.Rows, "row_changes": o.Rows, "renamed": orEmpty(o.Renamed), "differences": orEmpty(o.Differences), "notices": orEmpty(o.Notices),
				"merged": mergesData(o.Merged),
			})
		}
	}
	return versions
}

// printOutcome shows a new version: its number, its files, and why the number is what it is.
func (a *app) printOutcome(o project.Outcome, dryRun bool) {
	name, version := render.Bold.On(o.Collection), o.View.Version
	switch {
	case version.Number == "":
		a.out.Printf("%s: nothing to add\n", name)
		return
	case !o.Created:
		a.out.Printf("%s is unchanged at %s\n", name, version.Number)
		return
	case o.Previous == "":
		a.out.Printf("%s %s", name, render.Bold.On(version.Number))
	default:
		a.out.Printf("%s %s → %s", name, o.Previous, render.Bold.On(version.Number))
	}
	if version.Breaking {
		a.out.Printf(" %s", render.Red.On("[BREAKING]"))
	}
	a.out.Printf("  %s\n", render.Dim.On(summary(o.View)))
	files, formerly := a.newFileList(), map[string]string{}
	for _, rename := range o.Renamed {
		formerly[rename.To] = rename.From + " → "
	}
	for _, key := range version.Changes {
		verb, asset := render.Green.On("added"), o.View.Assets[key]
		if slices.Contains(o.OnlyRenamed, key) {
			verb = render.Yellow.On("renamed")
		} else if _, replaced := slices.BinarySearch(o.Replaced, key); replaced {
			verb = render.Yellow.On("replaced")
		}
		size := render.Bytes(asset.Size) + ", as a file without rows"
		if asset.Format != "" {
			size = render.Count(asset.Rows, "row")
		}
		files.add(verb, formerly[key]+key, size)
	}
	for _, key := range o.Removed {
		files.add(render.Red.On("removed"), key, "")
	}
	files.print()
	differences := a.newFileList()
	if changes := countsText([]int64{o.Rows.Added, o.Rows.Removed, o.Rows.Changed}, "added", "removed", "changed"); changes != "" && o.Previous != "" {
		differences.add(render.Dim.On("rows"), changes, "")
	}
	for _, breaking := range []bool{true, false} {
		for _, difference := range o.Differences {
			if difference.Breaking && breaking {
				differences.add(render.Red.On("breaking"), difference.Text, "")
			} else if difference.Breaking == breaking {
				differences.add(render.Dim.On("schema"), difference.Text, "")
			}
		}
	}
	differences.print()
	if a.printMerges(o.Merged); len(o.Merged) > 0 && !dryRun {
		a.out.Printf("  'firn restore %s' brings those changes into this folder.\n", o.Collection)
	}
	if dryRun {
		a.out.Printf("  Dry run: this version was not made.\n")
	}
}
