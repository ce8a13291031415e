// Package filebackend keeps versions as Portolan's file backend does, in versions.json.
package filebackend

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"

	"github.com/firn/firn/change"
	"github.com/firn/firn/internal/disk"
	"github.com/firn/firn/internal/history"
	"github.com/firn/firn/internal/ingest"
	"github.com/firn/firn/internal/portolan/versions"
)

// Backend keeps history in Portolan's versions.json files. It records checksums and no data, so only the working
// files hold rows, and rollback is impossible. It does not check schemas. It numbers versions as Portolan does: an
// add makes a patch version and a removal a minor one.
type Backend struct{ root string }

// New returns the file backend of the catalog in a folder.
func New(root string) *Backend { return &Backend{root} }

// Init writes the catalog's empty index, which Portolan expects to find.
func (b *Backend) Init(ctx context.Context) error {
	return b.locked(ctx, func() error { return b.updateIndex("", nil) })
}

// Collections lists the folders that have a history.
func (b *Backend) Collections(ctx context.Context) ([]string, error) {
	var ids []string
	err := fs.WalkDir(os.DirFS(b.root), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case errors.Is(err, fs.ErrNotExist):
		case err != nil:
			return err
		case entry.IsDir() && name != "." && (history.CheckID(name) != nil || isCatalog(b.path(name))):
			return fs.SkipDir
		case entry.Name() == versions.File && name != versions.File:
			log, err := b.readLog(path.Dir(name))
			if err == nil && len(log.Versions) > 0 {
				ids = append(ids, path.Dir(name))
			}
			return err
		}
		return ctx.Err()
	})
	slices.Sort(ids)
	return ids, err
}

func isCatalog(dir string) bool {
	_, err := os.Stat(filepath.Join(dir, ".portolan", "config.yaml"))
	return err == nil
}

// Versions reads the collection's versions.json.
func (b *Backend) Versions(_ context.Context, id string) ([]history.Version, error) {
	if history.CheckID(id) != nil {
		return nil, nil
	}
	log, err := b.readLog(id)
	if err != nil {
		return nil, err
	}
	all := make([]history.Version, len(log.Versions))
	for i := range all {
		all[i] = log.version(i)
	}
	return all, nil
}

// Open returns a view with no Schema if the rows of an asset have never been read by Firn.
func (b *Backend) Open(_ context.Context, id, version string) (*history.View, error) {
	if err := history.CheckID(id); err != nil {
		return nil, fmt.Errorf("%w: %w", history.ErrNoCollection, err)
	}
	log, err := b.readLog(id)
	if err != nil {
		return nil, err
	}
	if len(log.Versions) == 0 {
		return nil, fmt.Errorf("%w: %s", history.ErrNoCollection, id)
	}
	i := log.current()
	if version != "" {
		if i = log.Find(version); i < 0 {
			return nil, fmt.Errorf("%w: %s has no version %s; 'firn version list %s' shows those that it has", history.ErrNoVersion, id, version, id)
		}
	}
	return b.view(id, log, i, b.readDescriptions(id)), nil
}

func (b *Backend) view(id string, log *versionLog, i int, known descriptions) *history.View {
	described := descriptions{}
	for key, logged := range log.Versions[i].Assets {
		d := known.of(key, logged, b.path(id, key))
		// Only Portolan writes an mtime. It lists both a source and its conversion, whose rows must be counted once.
		conversion := strings.TrimSuffix(key, path.Ext(key)) + ".parquet"
		if _, converted := log.Versions[i].Assets[conversion]; converted && key != conversion && logged.Mtime != nil && d.Format != "" {
			d = &description{Asset: history.Asset{Checksum: d.Checksum, Href: d.Href}}
		}
		described[key] = d
	}
	view := described.view()
	history.NameAssets(view.Assets, nil, nil)
	view.Collection, view.Version, view.Root = id, log.version(i), b.root
	return view
}

// Rollback fails with [ErrUnsupported].
func (b *Backend) Rollback(context.Context, string, string, history.RollbackOptions) (*history.Version, error) {
	return nil, needsIceberg("rollback")
}

// Prune fails with [ErrUnsupported].
func (b *Backend) Prune(context.Context, string, history.PruneOptions) (*history.Pruned, error) {
	return nil, needsIceberg("prune")
}

func needsIceberg(action string) error {
	return fmt.Errorf("%w: %s needs the iceberg backend, because the file backend keeps checksums and no data; switch with 'firn config set backend iceberg'",
		history.ErrUnsupported, action)
}

// Publish reads the files to their ends, and then appends to versions.json under a lock, for
// which a second writer waits.
func (b *Backend) Publish(ctx context.Context, id string, p ingest.Publication) (published *ingest.Published, err error) {
	if err := cmp.Or(history.CheckID(id), ingest.CheckKeys(p.Files)); err != nil {
		return nil, err
	}
	if p.Folder != "" && p.Folder != b.path(id) {
		return nil, fmt.Errorf("%s: Portolan's file backend needs a folder to be named as its collection; rename it to %q (%w)", p.Folder, id, history.ErrBadID)
	}
	if len(p.Renames) > 0 {
		return nil, needsIceberg("a rename hint")
	}
	if len(p.Key) > 0 {
		return nil, needsIceberg("a key")
	}
	read, notices, err := b.read(ctx, id, p)
	if err != nil {
		return nil, err
	}
	commit := func() (err error) {
		published, err = b.commit(ctx, id, p, read)
		return err
	}
	if p.DryRun {
		err = commit()
	} else {
		err = b.locked(ctx, commit)
	}
	if err != nil {
		return nil, err
	}
	published.Notices = notices
	return published, nil
}

// read describes the files to publish. It also describes files that Portolan added and Firn has not read yet, because
// the STAC summary covers them too.
func (b *Backend) read(ctx context.Context, id string, p ingest.Publication) (read descriptions, notices []string, err error) {
	current, err := b.Open(ctx, id, "")
	if errors.Is(err, history.ErrNoCollection) {
		current, err = &history.View{}, nil
	}
	if err != nil {
		return nil, nil, err
	}
	known, read := b.readDescriptions(id), descriptions{}
	for _, file := range p.Files {
		d, said, err := describe(ctx, file, current.Assets[file.Predecessor()], p)
		if err != nil {
			return nil, nil, err
		}
		if err := d.conform(file.Key, p.Contract); err != nil {
			return nil, nil, err
		}
		d.Published = cmp.Or(p.Names[file.Key], current.Assets[file.Predecessor()].Published)
		d.Href, read[file.Key], notices = file.Href(id), d, append(notices, said...)
	}
	for key, asset := range current.Assets {
		if key == "items.parquet" { // Portolan's index of STAC items, whose rows are not the collection's
			continue
		}
		if read[key] == nil && !slices.Contains(p.Remove, key) && !known.has(key, asset.SHA256) && fs.ValidPath(key) {
			if d, _, err := describe(ctx, ingest.File{Key: key, Path: b.path(id, key)}, asset, p); err == nil && d.SHA256 == asset.SHA256 {
				d.Published, read[key] = asset.Published, d
			}
		}
	}
	return read, notices, ctx.Err()
}

func (d *description) conform(key string, contract *change.Contract) error {
	if contract == nil || d.Schema == nil {
		return nil
	}
	problems, err := (&change.Contract{Strict: contract.Strict, Columns: contract.Columns}).Check(change.Shape{Schema: d.Schema})
	if err == nil && len(problems) > 0 {
		err = ingest.ContractError([]string{key}, problems)
	}
	return err
}

func (b *Backend) commit(ctx context.Context, id string, p ingest.Publication, read descriptions) (*ingest.Published, error) {
	log, err := b.readLog(id)
	if err != nil {
		return nil, err
	}
	if err := log.checkUnused(p.Version); err != nil {
		return nil, err
	}
	known, result := b.readDescriptions(id), &ingest.Published{View: &history.View{}}
	next := versions.Entry{Created: versions.Stamp(p.Time()), Breaking: p.Breaking, Message: p.Message, Assets: map[string]versions.Asset{}, Changes: []string{}}
	if len(log.Versions) > 0 {
		result.View = b.view(id, log, log.current(), known)
		result.Previous = result.View.Version.Number
		maps.Copy(next.Assets, log.Versions[log.current()].Assets)
	}
	if err := p.CheckBase(result.View.Assets, func(file ingest.File) (string, error) { return read[file.Key].Digest(), nil }); err != nil {
		return nil, err
	}
	result.Checksums = map[string]history.Checksum{}
	for _, file := range p.Files {
		result.Checksums[file.Key] = read[file.Key].Checksum
		if _, ok := next.Assets[file.Replaces]; ok && read[file.Replaces] == nil {
			delete(next.Assets, file.Replaces)
			delete(known, file.Replaces)
			result.Renamed = append(result.Renamed, ingest.Rename{From: file.Replaces, To: file.Key})
		}
	}
	for _, key := range p.Remove {
		if _, ok := next.Assets[key]; ok && read[key] == nil {
			delete(next.Assets, key)
			delete(known, key)
			result.Removed = append(result.Removed, key)
		}
	}
	for _, file := range p.Files {
		old, now := result.View.Assets[file.Key], read[file.Key]
		if old.Digest() == now.Digest() && old.ReadOptions == now.ReadOptions && (old.Format == "") == (now.Format == "") && !p.Force {
			result.Skipped = append(result.Skipped, file.Key)
		} else {
			next.Assets[file.Key], next.Changes = now.logged(), append(next.Changes, file.Key)
		}
	}
	if result.Created = len(next.Changes)+len(result.Removed)+len(result.Renamed) > 0 || p.IsCopy(); result.Created {
		next.Number = cmp.Or(p.Version, log.nextNumber(p.Breaking, len(result.Removed) > 0))
		log.adopt(id, p.Earlier)
		log.Append(next)
	}
	if len(log.Versions) == 0 {
		return &ingest.Published{}, nil
	}
	maps.Copy(known, read)
	before := result.View.Assets
	result.View = b.view(id, log, log.current(), known)
	history.NameAssets(result.View.Assets, before, p.Names)
	for key, d := range known {
		d.Published = result.View.Assets[key].Published
	}
	if p.DryRun || ctx.Err() != nil {
		return result, ctx.Err()
	}
	return result, b.save(id, log, known, result.Created)
}

// save writes versions.json between the two files that can be worked out from it.
func (b *Backend) save(id string, log *versionLog, known descriptions, changed bool) error {
	if _, err := b.readIndex(); err != nil {
		return err
	}
	if err := writeJSONFile(b.descriptionsPath(id), known); err != nil {
		return err
	}
	if changed {
		if err := writeJSONFile(b.path(id, versions.File), log); err != nil {
			return err
		}
	}
	return b.updateIndex(id, &log.Versions[log.current()])
}

// locked takes the lock that Portolan takes for the index.
func (b *Backend) locked(ctx context.Context, work func() error) error {
	return disk.Locked(ctx, b.path(".portolan", ".versions.lock"), work)
}

func (b *Backend) path(names ...string) string {
	return filepath.Join(append([]string{b.root}, names...)...)
}

// checkUnused allows any semantic version that is free, even a low one, as Portolan does.
func (l *versionLog) checkUnused(number string) error {
	if number == "" {
		return nil
	}
	if l.Find(number) >= 0 && !strings.HasPrefix(number, "v") {
		return fmt.Errorf("%w: %s exists already; the next is %s", history.ErrUsedVersion, number, l.nextNumber(false, false))
	}
	return history.CheckNumber(number, nil)
}

// nextNumber counts from the current version to the first number that is free.
func (l *versionLog) nextNumber(major, minor bool) string {
	if len(l.Versions) == 0 {
		return history.FirstNumber
	}
	v := *cmp.Or(history.HighestNumber(l.Versions[l.current()].Number), semver.New(1, 0, 0, "", ""))
	for {
		switch {
		case major:
			v = v.IncMajor()
		case minor:
			v = v.IncMinor()
		default:
			v = v.IncPatch()
		}
		if l.Find(v.String()) < 0 {
			return v.String()
		}
	}
}
