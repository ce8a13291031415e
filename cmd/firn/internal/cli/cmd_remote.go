package cli

import (
	"cmp"
	"context"
	"net/url"
	"path"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/firn/firn/cmd/firn/internal/render"
	"github.com/firn/firn/project"
)

func remoteFlags(cmd *cobra.Command, opts *project.RemoteOptions) *cobra.Command {
	cmd.Flags().StringVarP(&opts.Collection, "collection", "c", "", "only the collection with this `id`")
	cmd.Flags().StringVar(&opts.Profile, "profile", "", "AWS `profile`")
	cmd.Flags().IntVar(&opts.Transfers, "concurrency", 8, "how many `files` move at once")
	ignoreFlags(cmd.Flags(), "workers,w=", "chunk-concurrency=", "max-connections=", "adaptive", "no-adaptive")
	return cmd
}

func newPushCommand(a *app) *cobra.Command {
	var opts project.PushOptions
	cmd := &cobra.Command{
		Use:   "push [DEST]",
		Short: "Publish the current versions as a website and STAC catalog",
		Long: `Publish the current versions to a folder, S3, GCS or Azure. Rows are published as GeoParquet and
vector tiles, with STAC metadata and web pages. Other files are published as they are.

Only what changed is sent, and unrecorded edits are never published. If a push is interrupted, each
collection stays complete at either its old version or its new one. DEST defaults to PORTOLAN_REMOTE.`,
		GroupID: groupShare,
		Example: `  firn push ../site
  firn push s3://open-data/city -c roads --dry-run`,
		Args: arguments,
		RunE: func(cmd *cobra.Command, args []string) error {
			opts.Address = argument(args, 0)
			return a.runTransfer(cmd.Context(), &opts.RemoteOptions, func(ctx context.Context, p *project.Project) error {
				result, err := p.Push(ctx, opts)
				return a.showTransfer(result, err, pushing, opts.DryRun, object{})
			})
		},
	}
	cmd.Flags().BoolVarP(&opts.Force, "force", "f", false, "replace a newer version on the remote")
	cmd.Flags().BoolVarP(&opts.DryRun, "dry-run", "n", false, "say what would be sent, and send nothing")
	cmd.Flags().BoolVar(&opts.NoTiles, "no-tiles", false, "make no vector tiles")
	return remoteFlags(cmd, &opts.RemoteOptions)
}

func newPullCommand(a *app) *cobra.Command {
	var opts project.PullOptions
	cmd := &cobra.Command{
		Use:   "pull [URL]",
		Short: "Take the newer versions of a published catalog",
		Long: `Take the newer versions of a published catalog, Firn's or Portolan's. Every file is checked against
its checksum before anything changes. If the remote changed a file that has unrecorded edits here,
nothing changes and the command exits 1. URL defaults to PORTOLAN_REMOTE, which clone sets.

If both sides have versions of their own, their rows are merged into a new version, ready to push.
A conflict changes nothing, and 'firn resolve' finishes the pull.`,
		GroupID: groupShare,
		Example: `  firn pull
  firn pull https://data.example.org/city -c roads`,
		Args: arguments,
		RunE: func(cmd *cobra.Command, args []string) error {
			opts.Address = argument(args, 0)
			return a.runTransfer(cmd.Context(), &opts.RemoteOptions, func(ctx context.Context, p *project.Project) error {
				result, err := p.Pull(ctx, opts)
				return a.showTransfer(result, err, pulling, opts.DryRun, object{})
			})
		},
	}
	cmd.Flags().BoolVarP(&opts.Force, "force", "f", false, "discard conflicting edits, and take the remote's version over this project's own")
	wholeRowsFlag(cmd.Flags(), &opts.WholeRows)
	cmd.Flags().BoolVar(&opts.Restore, "restore", false, "also fetch files that were deleted from the folder")
	cmd.Flags().BoolVarP(&opts.DryRun, "dry-run", "n", false, "say what would be fetched, and change nothing")
	return remoteFlags(cmd, &opts.RemoteOptions)
}

func newCloneCommand(a *app) *cobra.Command {
	var opts project.CloneOptions
	cmd := &cobra.Command{
		Use:   "clone URL [FOLDER]",
		Short: "Make a project from a published catalog",
		Long: `Make a project from a catalog that Firn or Portolan published. The project keeps the catalog's version
numbers, but only the data of the current versions is downloaded. FOLDER must be empty or new, and
defaults to the last part of the URL.`,
		GroupID: groupShare,
		Example: `  firn clone https://data.example.org/city
  firn clone s3://open-data/city mine -c roads --backend file`,
		Args: arguments,
		RunE: func(cmd *cobra.Command, args []string) error {
			dir := cmp.Or(argument(args, 1), folderFor(args[0]))
			opts.Address, opts.Memory, opts.Progress = args[0], int64(a.memory), a.progress.Update
			p, result, err := project.Clone(cmd.Context(), dir, opts)
			if err != nil {
				return err
			}
			a.opened = p
			var ids []string
			for _, c := range result.Collections {
				ids = append(ids, c.Collection)
			}
			if err := a.showTransfer(result, nil, pulling, false, object{"local_path": p.Root, "collections_cloned": orEmpty(ids)}); err != nil || a.json {
				return err
			}
			a.out.Printf("The project is in %s.\n", dir)
			return a.out.Err()
		},
	}
	cmd.Flags().StringVar(&opts.Backend, "backend", project.Iceberg, "where versions are kept: iceberg, or file for Portolan's versions.json")
	return remoteFlags(cmd, &opts.RemoteOptions)
}

// folderFor names a clone after the last part of its address.
func folderFor(address string) string {
	if u, err := url.Parse(address); err == nil && u.Host != "" {
		address = u.Hostname() + u.Path
	}
	return path.Base(strings.TrimSuffix(filepath.ToSlash(address), "/catalog.json"))
}

func (a *app) runTransfer(ctx context.Context, opts *project.RemoteOptions, run func(context.Context, *project.Project) error) error {
	p, id, err := a.collection(opts.Collection)
	if err != nil {
		return err
	}
	opts.Collection = id
	return run(ctx, p)
}

// direction holds the wording that differs between the output of a push and that of a pull.
type direction struct{ did, would, preposition, file, key string }

var (
	pushing = direction{"Sent", "Would send", "to", "sent", "uploaded"}
	pulling = direction{"Fetched", "Would fetch", "from", "fetched", "downloaded"}
)

func (a *app) showTransfer(t *project.Transferred, err error, d direction, dryRun bool, data object) error {
	if t == nil {
		return a.stoppedBy(err)
	}
	collections, newVersions := []object{}, 0
	for _, c := range t.Collections {
		collections = append(collections, object{
			"collection": c.Collection, "version": c.Version, "local_version": orNull(c.Local), "remote_version": orNull(c.Remote),
			"sync_state": c.Sync, "files": orEmpty(c.Files), "removed": orEmpty(c.Removed),
		})
		if d == pulling {
			collections[len(collections)-1]["kept"], collections[len(collections)-1]["merged"] = numbersOf(c.Theirs), mergesData(c.Merged)
		}
		if before := d.before(c); c.Version != before || c.Sync == project.Diverged {
			newVersions++
		}
	}
	data["remote_url"], data["dry_run"], data["collections"], data["notices"] = t.Remote, dryRun, collections, orEmpty(t.Notices)
	data["total_collections"], data["successful_collections"], data["total_bytes"] = len(collections), len(collections), t.Bytes
	data["failed_collections"], data["collection_errors"], data["up_to_date"] = 0, object{}, t.Files+newVersions == 0
	if err != nil {
		data["failed_collections"] = 1
	}
	moved, made := t.Files, newVersions
	if dryRun {
		moved, made = 0, 0
	}
	data["total_files_"+d.key], data["files_"+d.key] = moved, moved
	if d == pushing {
		data["total_versions_pushed"], data["total_would_push_files"], data["total_would_push_versions"] = made, t.Files-moved, newVersions-made
	}
	if len(collections) == 1 {
		data["local_version"], data["remote_version"] = collections[0]["local_version"], collections[0]["remote_version"]
	}
	shown := a.show(data, func(*render.Printer) { a.printTransfer(t, d, dryRun) })
	a.warn(t.Notices...)
	return cmp.Or(err, shown)
}

// before is the receiving side's version beforehand.
func (d direction) before(c project.Transfer) string {
	if d == pushing {
		return c.Remote
	}
	return c.Local
}

func (a *app) printTransfer(t *project.Transferred, d direction, dryRun bool) {
	for _, c := range t.Collections {
		remark := ""
		switch before := d.before(c); {
		case before == "":
			remark = "new"
		case before != c.Version:
			remark = "was " + before
		case d == pulling && c.Sync == project.Ahead:
			remark = "ahead of the remote's " + c.Remote
		case len(c.Files)+len(c.Removed) == 0:
			remark = "up to date"
		}
		a.out.Printf("%s %s  %s\n", render.Bold.On(c.Collection), c.Version, render.Dim.On(remark))
		list := a.newFileList()
		for _, file := range c.Files {
			list.add(render.Green.On(d.file), strings.TrimPrefix(file, c.Collection+"/"), "")
		}
		for _, file := range c.Removed {
			list.add(render.Red.On("removed"), strings.TrimPrefix(file, c.Collection+"/"), "")
		}
		list.print()
		if len(c.Theirs) > 0 {
			a.printRemoteMerge(c, dryRun)
		}
	}
	verb := d.did
	if dryRun {
		verb = d.would
	}
	a.out.Printf("%s %s (%s) %s %s.\n", verb, render.Count(t.Files, "file"), render.Bytes(t.Bytes), d.preposition, t.Remote)
}

func (a *app) printRemoteMerge(c project.Transfer, dryRun bool) {
	verb := "Merged"
	if dryRun {
		verb = "Would merge"
	}
	for _, m := range c.Merged {
		a.out.Printf("  %s %s with the changes of the remote's %s.\n", verb, m.Path, versionsWithAuthors(m.Versions))
		a.printRenumbered(m)
	}
	if !dryRun {
		a.out.Printf("  %s has this project's changes and those of the remote's %s; 'firn push' publishes it.\n", c.Version, versionsWithAuthors(c.Theirs))
	}
}

func syncLabel(s project.CollectionStatus) render.Styled {
	switch {
	case s.Sync == project.InSync:
		return render.Green.On("published")
	case s.RemoteVersion == "":
		return render.Yellow.On("not published")
	case s.Sync == project.Ahead:
		return render.Yellow.On("ahead of the remote's " + s.RemoteVersion)
	case s.Sync == project.Behind:
		return render.Yellow.On("behind the remote's " + s.RemoteVersion)
	}
	return render.Red.On("diverged from the remote's " + s.RemoteVersion)
}
