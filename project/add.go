package project

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/firn/firn/collection"
)

// AddOptions adjust [Project.Add].
type AddOptions struct {
	Message string
	// Breaking makes the version major even when no change in it breaks readers.
	Breaking bool
	// DryRun reads and checks everything, and writes nothing.
	DryRun bool
	// Force publishes files that are unchanged, and over assets that someone else has changed.
	Force bool
	// Layer chooses among the layers of a GeoPackage, and CRS overrides what the files declare.
	Layer, CRS string
	// Renames maps a column's name in the collection to its name in the files.
	Renames map[string]string
	// Time, if set, becomes the collections' temporal extent in STAC.
	Time time.Time
	// OverwriteSTAC puts metadata.yaml over titles, descriptions and licences edited in collection.json.
	OverwriteSTAC bool
}

// Added is the outcome of [Project.Add].
type Added struct {
	// Collections has an entry for each collection that the paths touched, by id.
	Collections []Outcome
	Notices     []string
}

// Add publishes files, and the files under folders, making one version of each collection that
// changes. A file that is named is the only one read. A folder's files are left out if they are
// unchanged, [Ignored], kept by [Project.Remove] or from an [OtherVersion]. A file and its
// conversion, such as roads.shp and roads.parquet, never both become assets.
//
// Every file is checked before the first commit, so bad input changes nothing. If a later step
// fails, the result comes with a [*PartialError], and the same call finishes the job.
func (p *Project) Add(ctx context.Context, paths []string, opts AddOptions) (*Added, error) {
	added := &Added{}
	found, err := p.gather(paths, added)
	if err != nil {
		return nil, err
	}
	var drafts []*draft
	for _, id := range slices.Sorted(maps.Keys(found)) {
		d, err := p.draftAdd(ctx, id, found[id], opts)
		if err != nil {
			return nil, err
		}
		drafts = append(drafts, d)
	}
	added.Collections, err = p.publishAll(ctx, drafts)
	return added, err
}

// gather finds the files that paths stand for, by collection and key.
func (p *Project) gather(paths []string, added *Added) (map[string]map[string]place, error) {
	var places []place
	var loose []string // named files without rows, whose collection may be new in this same call
	found, isNew := map[string]map[string]place{}, map[string]bool{}
	for _, name := range paths {
		rel, err := p.addable(name)
		if err != nil {
			return nil, err
		}
		if isDir(p.path(rel)) {
			under, err := p.walk(rel)
			if err != nil {
				return nil, err
			}
			places = append(places, p.asOneCollection(rel, under)...)
			if p.isCollection(rel) {
				found[rel] = map[string]place{}
			} else if len(under) == 0 {
				added.Notices = append(added.Notices, name+" has no files to add")
			}
		} else if rel = p.shapefileOf(rel); mayHaveRows(p.path(rel)) {
			places = append(places, p.locate(rel, true, nil).byName())
		} else {
			loose = append(loose, rel)
		}
	}
	for _, f := range places {
		isNew[f.id] = isNew[f.id] || f.named || f.isData()
	}
	for _, rel := range loose {
		places = append(places, p.locate(rel, false, isNew).byName())
	}
	for _, f := range places {
		switch {
		case f.id == "" && f.alone:
			return nil, fmt.Errorf("%s is in the project's root; move it into a folder, whose name becomes that of its collection", f.key)
		case f.id == "" && f.isData():
			added.Notices = append(added.Notices, f.key+" is left out, because it is not in a collection's folder")
		case f.id == "" || !f.alone && !isNew[f.id] && !p.isCollection(f.id): // a folder of scripts or contracts
		default:
			if err := collection.CheckID(f.id); err != nil {
				return nil, fmt.Errorf("%s: rename its folder: %w", f.path(), err)
			}
			if found[f.id] == nil {
				found[f.id] = map[string]place{}
			}
			f.alone = f.alone || found[f.id][f.key].alone
			found[f.id][f.key] = f
		}
	}
	return found, nil
}

// asOneCollection makes a named folder the collection of all that is under it, if that is only
// documents and the like, which would otherwise start none.
func (p *Project) asOneCollection(dir string, under []place) []place {
	if dir == "." || isFile(p.path(dir, catalogFile)) || slices.ContainsFunc(under, func(f place) bool { return f.isData() || p.isCollection(f.id) }) {
		return under
	}
	for i, f := range under {
		under[i] = place{id: dir, key: strings.TrimPrefix(f.path(), dir+"/"), named: true}
	}
	return under
}

// addable returns the path from the root of something that the user may add.
func (p *Project) addable(name string) (string, error) {
	info, err := os.Stat(name)
	if err != nil {
		return "", err
	}
	rel, err := p.relative(name)
	switch {
	case err != nil:
		return "", err
	case rel != "." && strings.Contains("/"+rel, "/."):
		return "", fmt.Errorf("%s is hidden, and hidden files may hold secrets; rename it to add it", name)
	case strings.EqualFold(path.Ext(rel), ".gdb"):
		return "", fmt.Errorf("%s is a file geodatabase, which Firn cannot read; convert it to GeoPackage or GeoParquet", name)
	case info.IsDir():
	case !info.Mode().IsRegular():
		return "", fmt.Errorf("%s is not an ordinary file", name)
	case isDescription(rel):
		return "", fmt.Errorf("%s describes the data, and Firn keeps it up to date; add the data files", name)
	}
	return rel, nil
}

func (p *Project) draftAdd(ctx context.Context, id string, found map[string]place, opts AddOptions) (*draft, error) {
	d, err := p.newDraft(ctx, id, collection.Publication{
		Message: opts.Message, Breaking: opts.Breaking, Force: opts.Force, DryRun: opts.DryRun, Renames: opts.Renames,
	})
	if err != nil {
		return nil, err
	}
	d.stac = stacOptions{opts.Time, opts.OverwriteSTAC}
	var wholeFolder bool
	for _, file := range slices.Sorted(maps.Keys(found)) {
		f := found[file]
		wholeFolder = wholeFolder || !f.alone
		f.alone = f.alone && !found[d.otherForm(file)].alone // naming both, as a wildcard does, chooses neither
		if err := d.consider(ctx, f, opts); err != nil {
			return nil, err
		}
	}
	if err := d.leaveOutSources(ctx); err != nil {
		return nil, err
	}
	if err := d.followRenames(ctx); err != nil {
		return nil, err
	}
	if wholeFolder || len(found) == 0 {
		d.noticeDeleted(ctx)
	}
	if !opts.Force {
		d.guardReplacements(ctx)
	}
	return d, nil
}

// consider puts a file into the draft, or says why not.
func (d *draft) consider(ctx context.Context, f place, opts AddOptions) error {
	key, noted := d.keyOf(f.key), d.notes.Files[f.key]
	asset, tracked := d.view.Assets[key]
	file := collection.File{Key: f.key, Path: d.path(f.key)}
	if f.hasRows {
		file.CRS = opts.CRS
	}
	if f.hasRows && (f.alone || slices.Contains([]string{".gpkg", ".zip"}, strings.ToLower(path.Ext(f.key)))) {
		file.Layer = opts.Layer
	}
	reread := opts.Force || file.CRS != "" || file.Layer != "" || d.view.FromPortolan // whose rows an add mends

	// The backend hashes a file as it reads it. Doing so here too is needed only where the
	// notes could tell something that the backend cannot.
	w, isSource := WorkingFile{State: Modified}, d.isSource(f.key)
	if !tracked || isSource || noted.Matched != "" && noted.Matched != asset.Digest() || noted.current(stampOf(file.Path)) {
		var err error
		if w, err = d.judge(ctx, f.key); err != nil {
			return err
		}
	}
	switch {
	case w.State == Tracked && (!reread || isSource):
		d.outcome.Unchanged = append(d.outcome.Unchanged, f.key)
	case f.alone && d.twinOf(f.key) == "" && d.otherForm(f.key) != "":
		return fmt.Errorf("%s %s", f.path(), d.rivalry(f.key))
	case f.alone:
		d.replace(file)
	case d.twinOf(f.key) != "" && (w.Kept || w.State == Untracked && d.otherForm(f.key) != ""):
		d.notice("%s is left out, because %s has taken its place; name it to put it back", f.path(), d.twinOf(f.key))
	case w.State == Ignored:
		d.notice("%s is left out, because Firn wrote it; name it to add it", f.path())
	case w.Kept:
		d.notice("%s is left out, because 'firn rm --keep' untracked it; name it to add it again", f.path())
	case w.State == OtherVersion:
		d.notice("%s is left out, because it is from version %s and %s is current; name it to publish it again", f.path(), w.Version, d.view.Version.Number)
	case d.otherForm(f.key) != "":
		d.notice("%s is left out, because it %s", f.path(), d.rivalry(f.key))
	default:
		d.replace(file)
	}
	return nil
}

// followRenames takes out each asset whose deleted file comes in under a new name with the very
// same bytes, so that renaming a file does not repeat its rows.
func (d *draft) followRenames(ctx context.Context) error {
	gone := map[string][]string{} // keys, by the digest of their files
	sizes, anySize := map[int64]bool{}, false
	for _, name := range slices.Sorted(maps.Keys(d.notes.Files)) {
		key, noted := d.keyOf(name), d.notes.Files[name]
		if d.solo || !d.isDeleted(ctx, name) || isFile(d.path(key)) {
			continue
		}
		asset := d.view.Assets[key]
		gone[asset.Digest()], sizes[asset.Size] = sortedSet(append(gone[asset.Digest()], key)), true
		if noted.Asset == asset.Digest() && noted.Matched != noted.Asset { // restore wrote it
			gone[noted.Matched], anySize = append(gone[noted.Matched], key), true
		}
	}
	for i := range d.publication.Files {
		file := &d.publication.Files[i]
		info, err := os.Stat(file.Path)
		if _, tracked := d.view.Assets[d.keyOf(file.Key)]; err != nil || tracked || !anySize && !sizes[info.Size()] {
			continue
		}
		now, err := contentOf(ctx, file.Path, d.notes.Files[file.Key].content)
		if err != nil {
			return err
		}
		if keys := gone[now.Digest]; len(keys) > 0 {
			if was := d.view.Assets[keys[0]]; was.Digest() == now.Digest {
				file.Layer, file.CRS = cmp.Or(file.Layer, was.Layer), cmp.Or(file.CRS, was.CRSOverride)
			}
			d.publication.Remove, gone[now.Digest] = append(d.publication.Remove, keys[0]), keys[1:]
			d.notice("%s takes the place of %s, which had the same content and is gone", path.Join(d.id, file.Key), keys[0])
		}
	}
	return nil
}

// isDeleted reads no file.
func (d *draft) isDeleted(ctx context.Context, file string) bool {
	if isFile(d.path(file)) {
		return false
	}
	w, _ := d.judge(ctx, file)
	return w.State == Deleted
}

func (d *draft) noticeDeleted(ctx context.Context) {
	var deleted []string
	for _, file := range d.known() {
		if d.isDeleted(ctx, file) && !slices.Contains(d.publication.Remove, file) {
			deleted = append(deleted, path.Join(d.id, file))
		}
	}
	switch len(deleted) {
	case 0:
	case 1:
		d.notice("%s is gone from the folder but still in the collection; 'firn rm --force' takes it out", deleted[0])
	default:
		d.notice("%s and %d more are gone from the folder but still in the collection; 'firn rm --force' takes them out", deleted[0], len(deleted)-1)
	}
}
