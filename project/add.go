package project

import (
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
// unchanged, [Ignored], kept by [Project.Remove] or from an [OtherVersion]. Two forms of a
// file, such as roads.shp and roads.parquet, never both become assets.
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
		f.alone = f.alone && !found[d.otherForm(ctx, file)].alone // naming both, as a wildcard does, chooses neither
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
		deleted := d.deleted(ctx)
		if err := d.refuseRepeats(ctx, deleted, found); err != nil {
			return nil, err
		}
		d.noticeDeleted(deleted)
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
	case f.alone && d.twinOf(f.key) == "" && d.otherForm(ctx, f.key) != "":
		return fmt.Errorf("%s %s", f.path(), d.rivalry(f.key))
	case f.alone:
		d.replace(file)
	case d.twinOf(f.key) != "" && (w.Kept || w.State == Untracked && d.otherForm(ctx, f.key) != ""):
		d.notice("%s is left out, because %s has taken its place; name it to put it back", f.path(), d.twinOf(f.key))
	case w.State == Ignored:
		d.notice("%s is left out, because Firn wrote it; name it to add it", f.path())
	case w.Kept:
		d.notice("%s is left out, because 'firn rm --keep' untracked it; name it to add it again", f.path())
	case w.State == OtherVersion:
		d.notice("%s is left out, because it is from version %s and %s is current; name it to publish it again", f.path(), w.Version, d.view.Version.Number)
	case d.otherForm(ctx, f.key) != "":
		d.notice("%s is left out, because it %s", f.path(), d.rivalry(f.key))
	default:
		d.replace(file)
	}
	return nil
}
