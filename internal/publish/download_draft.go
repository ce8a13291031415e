package publish

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/firn/firn/collection"
	"github.com/firn/firn/internal/disk"
	"github.com/firn/firn/internal/format"
	"github.com/firn/firn/internal/format/source"
	"github.com/firn/firn/internal/portolan"
	"github.com/firn/firn/internal/portolan/versions"
	"github.com/firn/firn/internal/publish/remote"
	"github.com/firn/firn/internal/worktree"
)

// prepare drafts the version from the files in the transfer folder.
func (a *download) prepare(ctx context.Context, checkFirst bool) (err error) {
	if !a.takes {
		return nil
	}
	theirs := a.there.Log.Last()
	p, _ := a.columnChanges()
	if a.merge != nil {
		p.Message = "Merge remote version " + theirs.Number
	} else {
		p.Version, p.Created, p.Message, p.Author, p.Breaking, p.Earlier = theirs.Number, theirs.Time(), theirs.Message, theirs.Author, theirs.Breaking, a.earlier()
	}
	p.Names = map[string]string{}
	d := a.NewDraft(p)
	a.draft = d
	for key := range a.View.Assets {
		d.Expect(key)
	}
	for _, c := range a.changed {
		if c.converted {
			if same, err := a.hasSameCRS(ctx, c.name); err != nil {
				return a.explain(err)
			} else if same {
				d.PutConverted(c.key, a.tempPath(c.name))
				continue
			}
			// The asset's own format, or its --crs, may not fit the new CRS, so the remote's file takes its place.
			if err := a.planFetch(ctx, c); err != nil {
				return err
			}
		}
		file := a.Path(c.path)
		if a.fetch[c.name] != "" {
			file = a.tempPath(c.name)
		}
		// Portolan lists a source file beside its conversion, and both would repeat the rows.
		switch _, converted := a.there.Files[portolan.ConversionOf(c.name)]; {
		case portolan.IsGenerated(file) || format.MainFile(file) != file && a.there.Files[stem(c.name)+".shp"].Href != "":
		case converted && !isParquet(c.name) && worktree.MayHaveRows(file):
			d.Ignore = append(d.Ignore, c.path)
		default:
			p.Names[c.path] = c.name
			d.Put(worktree.Item{Path: c.path, Key: c.key, File: worktree.File{Ignored: a.Tree.WhyIgnored(worktree.Place{Dir: a.Dir, Path: c.path})}}, collection.File{Path: file, New: a.merge == nil})
			if old := a.byKey[c.key]; c.key != "" && old.Path != c.path {
				a.ignoreFile(old.Path)
			}
		}
	}
	for _, key := range a.leaving {
		a.release(ctx, a.byKey[key])
	}
	if err := d.Prepare(); err != nil || !checkFirst {
		return err
	}
	if a.merge != nil {
		return a.explain(a.checkMerge(ctx))
	}
	if _, err := d.DryRun(ctx, d.Publication); !errors.Is(err, collection.ErrUsedVersion) {
		return a.explain(err)
	}
	d.Publication.Version, d.Publication.Earlier, d.Publication.Message = "", nil, strings.TrimSpace(renumbered(theirs.Number)+" "+theirs.Message)
	published, err := d.DryRun(ctx, d.Publication)
	if err == nil {
		a.notices = append(a.notices, fmt.Sprintf("%s: the remote's %s is %s here, because this project has used that number or a higher one",
			a.ID, theirs.Number, published.View.Version.Number))
	}
	return a.explain(err)
}

// hasSameCRS reports whether the geometries of a fetched file are in the collection's CRS.
func (a *download) hasSameCRS(ctx context.Context, name string) (bool, error) {
	file, err := format.Open(ctx, a.tempPath(name), source.Options{})
	if err != nil {
		return false, err
	}
	defer file.Close()
	ours, theirs := a.View.Geo.PrimaryColumn(), file.Geo.PrimaryColumn()
	return theirs == nil || ours != nil && ours.CRS.Equal(theirs.CRS), nil
}

// release removes an asset. It deletes the working file if a restore could reproduce it, and otherwise ignores the file.
func (a *download) release(ctx context.Context, item worktree.Item) {
	a.draft.Remove(item)
	exact := isParquet(item.Path) || a.View.Assets[item.Key].Format == ""
	if item.State == worktree.Tracked && exact && a.HasCopy(item.Key) && a.CheckDeletable(ctx, item) == nil && checkWritable(a.Tree, a.Name(item.Path)) == nil {
		a.draft.Discard = append(a.draft.Discard, item)
	} else {
		a.ignoreFile(item.Path)
	}
}

func (a *download) ignoreFile(file string) {
	if disk.IsFile(a.Path(file)) && !portolan.IsGenerated(a.Path(file)) {
		a.draft.Ignore = append(a.draft.Ignore, file)
		a.notices = append(a.notices, fmt.Sprintf("%s is no longer in the collection; it stays in the folder, and is listed in %s", a.Name(file), worktree.IgnoreFile))
	}
}

func (a *download) earlier() (history []collection.Version) {
	all := a.there.Log.Versions
	for _, entry := range all[:len(all)-1] {
		if entry.Number != a.result.Remote {
			history = append(history, a.versionOf(entry))
		}
	}
	return history
}

// versionOf describes one of the remote's versions. Its checksums are by the names of the published files.
func (a *download) versionOf(entry versions.Entry) collection.Version {
	v := collection.Version{
		Number: entry.Number, Created: entry.Time(), Breaking: entry.Breaking, Message: entry.Message, Author: entry.Author,
		AssetCount: len(entry.Assets), Changes: append([]string{}, entry.Changes...), Checksums: map[string]collection.Checksum{},
	}
	for _, asset := range entry.Assets {
		if name, safe := remote.NameOf(a.ID, asset.Href); safe {
			v.Checksums[name] = collection.Checksum{SHA256: asset.SHA256, Size: asset.Size}
		}
	}
	return v
}
