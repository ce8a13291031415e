package cli

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/firn/firn/cmd/firn/internal/render"
	"github.com/firn/firn/collection"
	"github.com/firn/firn/internal/follow"
	"github.com/firn/firn/internal/follow/postgis"
	"github.com/firn/firn/internal/iceberg/storage"
	"github.com/firn/firn/project"
)

func newFollowCommand(a *app) *cobra.Command {
	var opts project.FollowOptions
	var source collection.Upstream
	var table string
	var stop bool
	cmd := &cobra.Command{
		Use:     "follow COLLECTION [URL]",
		Short:   "Take a collection's rows from a live source",
		GroupID: groupData,
		Long: `Take a collection's rows from a live source, and record the source for 'firn refresh'.

A source is an ArcGIS layer, an OGC API Features collection, a WFS feature type, a PostGIS table or
query, or a file at a URL or on a bucket. A whole service gives a collection for each of its layers.
The types and the CRS are the source's own, and its id is the key. No working file is written.

Credentials come from a variable that is named for the host, and go only there. For gis.example.org:

  FIRN_TOKEN_GIS_EXAMPLE_ORG   a token
  FIRN_LOGIN_GIS_EXAMPLE_ORG   user:password
  FIRN_QUERY_GIS_EXAMPLE_ORG   parameters, such as api_key=...`,
		Example: `  firn follow parcels https://example.org/arcgis/rest/services/Parcels/FeatureServer/0
  firn follow city https://example.org/ogc/collections
  firn follow stops https://example.org/downloads/stops.csv --key stop_id
  firn follow roads postgresql://reader@db.example.org/gis --table transport.roads
  firn follow --stop parcels`,
		Args: arguments,
		RunE: func(cmd *cobra.Command, args []string) error {
			switch {
			case stop && len(args) > 1:
				return usagef("--stop takes only the collection")
			case strings.Contains(args[0], "://"):
				return usagef("name the collection first: firn follow COLLECTION URL")
			case !stop && len(args) < 2:
				return usagef("missing URL")
			case len(slices.DeleteFunc([]string{source.Layer, table, source.Query}, func(given string) bool { return given == "" })) > 1:
				return usagef("give only one of --layer, --table and --query")
			}
			p, ids, err := a.sourceCollections(args[:1], opts.Concurrency)
			if err != nil {
				return err
			}
			var results []project.Refreshed
			if stop {
				results, err = p.StopFollowing(cmd.Context(), ids[0], opts.RefreshOptions)
			} else {
				source.URL, source.Layer, opts.Key = args[1], cmp.Or(source.Layer, table), trimmed(opts.Key)
				results, err = p.Follow(cmd.Context(), ids[0], source, opts)
			}
			if results == nil && errors.Is(err, project.ErrBadSource) {
				return usageError{err}
			}
			return a.showRefreshed(results, err, opts.DryRun, stop)
		},
	}
	flags := cmd.Flags()
	refreshFlags(flags, &opts.RefreshOptions, "let the source's rows take the place of those that the collection has from files")
	flags.BoolVar(&stop, "stop", false, "stop following; the rows and the history stay")
	flags.StringVar(&source.Kind, "kind", "", "the `kind` of source, if Firn cannot tell from the address: arcgis, ogc, wfs, postgis or file")
	flags.StringVar(&source.Layer, "layer", "", "follow only this `layer` of a service or a file")
	flags.StringVar(&table, "table", "", "the `name` of a PostGIS table or view; by default the collection's")
	flags.StringVar(&source.Query, "query", "", "the `SQL` that gives the rows, in place of a PostGIS table")
	flags.IntVar(&source.PageSize, "page-size", 0, "ask a service for at most `N` rows at once")
	flags.StringSliceVar(&opts.Key, "key", nil, "the `columns` that identify a row, in place of the source's id")
	flags.StringVar(&opts.CRS, "crs", "", "the source's true `CRS`, as a code or WKT; coordinates are not changed")
	flags.StringVar(&opts.Encoding, "encoding", "", "the `encoding` of a CSV file or Shapefile that is not UTF-8")
	flags.BoolVar(&opts.Linearize, "linearize", false, "store circular arcs as short straight lines")
	return cmd
}

func newRefreshCommand(a *app) *cobra.Command {
	var opts project.RefreshOptions
	cmd := &cobra.Command{
		Use:     "refresh [COLLECTION...]",
		Short:   "Fetch the sources that collections follow",
		GroupID: groupData,
		Long: `Fetch the sources that collections follow, and make a version of each whose rows have changed.

A fetch that is short, repeats rows or disagrees with the server's count makes no version.
One source that fails does not stop the others, and the command then exits 1.`,
		Example: `  firn refresh && firn push
  firn refresh parcels --dry-run`,
		Args: arguments,
		RunE: func(cmd *cobra.Command, args []string) error {
			p, ids, err := a.sourceCollections(args, opts.Concurrency)
			if err != nil {
				return err
			}
			results, err := p.Refresh(cmd.Context(), ids, opts)
			return a.showRefreshed(results, err, opts.DryRun, false)
		},
	}
	refreshFlags(cmd.Flags(), &opts, "fetch even a source that says nothing has changed, and accept one with no rows left")
	return cmd
}

func refreshFlags(flags *pflag.FlagSet, opts *project.RefreshOptions, force string) {
	flags.StringVarP(&opts.Message, "message", "m", "", "say what changed")
	flags.BoolVarP(&opts.DryRun, "dry-run", "n", false, "fetch and check everything, and write nothing")
	flags.BoolVarP(&opts.Force, "force", "f", false, force)
	flags.IntVar(&opts.Concurrency, "concurrency", follow.DefaultConcurrency, "make at most `N` requests of a source at once")
}

// sourceCollections opens the project, and finds the ids that the arguments stand for.
func (a *app) sourceCollections(args []string, concurrency int) (p *project.Project, ids []string, err error) {
	if concurrency < 1 || concurrency > 64 {
		return nil, nil, usagef("--concurrency is from 1 to 64")
	}
	if p, err = a.project(); err != nil {
		return nil, nil, err
	}
	ids = make([]string, len(args))
	for i, arg := range args {
		if ids[i], err = p.Collection(arg); err != nil {
			return nil, nil, err
		}
	}
	return p, ids, nil
}

func (a *app) showRefreshed(results []project.Refreshed, err error, dryRun, stopped bool) error {
	if results == nil && err != nil {
		return err
	}
	sources := []object{}
	var outcomes []project.Outcome
	for _, r := range results {
		entry := object{"collection": r.Collection, "source": r.Source, "status": "unchanged", "error": nil}
		switch {
		case r.Err != nil:
			entry["status"], entry["error"] = "failed", r.Err.Error()
		case r.Created:
			entry["status"] = "changed"
		case r.NotModified:
			entry["status"] = "not_modified"
		}
		if sources = append(sources, entry); r.View != nil {
			outcomes = append(outcomes, r.Outcome)
		}
	}
	data := object{"sources": sources, "versions": a.versionsMade(outcomes), "dry_run": dryRun}
	return errors.Join(err, a.show(data, func(*render.Printer) {
		if len(results) == 0 {
			a.out.Printf("No collection follows a source. Start with 'firn follow COLLECTION URL'.\n")
		}
		for _, o := range outcomes {
			if a.printOutcome(o, dryRun); stopped && !dryRun {
				a.out.Printf("  It no longer follows a source. 'firn restore %s' writes its rows to a working file.\n", o.Collection)
			}
		}
	}))
}

// loadPostGIS is an export to a database.
func (r *reading) loadPostGIS(ctx context.Context, a *app, view *collection.View, data object) error {
	if a.json = a.json || r.format == "json"; r.format != "" && r.format != "json" {
		return usagef("a database has no --format")
	}
	r.Progress = a.progress.Update
	loaded, err := view.ExportToPostGIS(ctx, r.path, r.Query, collection.PostGISOptions{Table: r.table, Replace: r.force})
	if err != nil {
		return err
	}
	a.warn(loaded.Notices...)
	data["count"], data["output"], data["format"], data["table"] = loaded.Rows, storage.MaskURI(r.path), "postgis", cmp.Or(r.table, postgis.TableName(view.Collection))
	return a.show(data, func(out *render.Printer) {
		out.Printf("Wrote %s of %s %s to the table %s in %s.\n", render.Count(loaded.Rows, "row"), view.Collection, view.Version.Number, data["table"], data["output"])
	})
}
