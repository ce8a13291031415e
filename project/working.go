package project

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/firn/firn/collection"
	"github.com/firn/firn/internal/format"
	"github.com/firn/firn/internal/format/shapefile"
)

// ErrChangedElsewhere means that another folder changed an asset after this one last saw it.
var ErrChangedElsewhere = collection.ErrChangedElsewhere

// State says how a working file stands to the collection's current version.
type State string

// The states of a working file.
const (
	// Tracked is a file that holds what the current version does.
	Tracked State = "tracked"
	// Modified is a file with edits that no version has.
	Modified State = "modified"
	// Deleted is an asset whose file this folder held, and no longer does.
	Deleted State = "deleted"
	// Untracked is a file that is not an asset.
	Untracked State = "untracked"
	// OtherVersion is an unedited file from a version that is not current: one left by a
	// rollback, or overtaken by another folder's work.
	OtherVersion State = "other_version"
	// Absent is an asset that this folder does not hold, and has not deleted.
	Absent State = "absent"
	// Ignored is a file that Firn wrote and that is no asset, such as an export.
	Ignored State = "ignored"
)

// WorkingFile is a file of a collection's folder, or an asset that has none.
type WorkingFile struct {
	// Path is the file's path inside the collection.
	Path string `json:"path"`
	// Key is the asset that it stands for. It is Path, unless restore gave the rows another name.
	Key   string `json:"-"`
	State State  `json:"status"`
	// Version is the version that an [OtherVersion] file is from.
	Version string `json:"version,omitempty"`
	// Kept marks an [Untracked] file that was removed from the collection and left on disk.
	Kept bool `json:"-"`

	content content
}

// folder is a collection's current version beside what the project remembers of its files.
type folder struct {
	p     *Project
	id    string
	view  *collection.View // has no assets and no number before the first version
	notes *notes
	// solo is the file backend, where no version but the current one can be in the folder, and
	// where Portolan may have worked since the notes were written.
	solo bool
	// shared is a catalog outside the project.
	shared bool
}

func (p *Project) openFolder(ctx context.Context, id string) (*folder, error) {
	backend, err := p.Backend(ctx)
	if err != nil {
		return nil, err
	}
	view, err := backend.Open(ctx, id, "")
	if errors.Is(err, collection.ErrNoCollection) {
		view, err = &collection.View{Description: collection.Description{Collection: id}}, nil
	}
	if err != nil {
		return nil, err
	}
	for key := range view.Assets { // others write these, and rm deletes by them
		if !filepath.IsLocal(key) {
			return nil, fmt.Errorf("%s has an asset, %q, whose name leads out of its folder", id, key)
		}
	}
	notes, err := p.readNotes(id)
	if err != nil {
		return nil, err
	}
	notes.follow(view)
	return &folder{
		p: p, id: id, view: view, notes: notes,
		solo: backend.Name() == File, shared: p.sharesCatalog(),
	}, nil
}

// origin marks the assets that this project publishes, without saying where it is.
func (p *Project) origin() string {
	host, _ := os.Hostname() // the path alone will do
	sum := sha256.Sum256([]byte(host + p.Root))
	return hex.EncodeToString(sum[:6])
}

func (f *folder) exists() bool { return f.view.Version.Number != "" }

func (f *folder) path(file string) string { return f.p.path(f.id, file) }

// keyOf returns the asset that a working file stands for.
func (f *folder) keyOf(file string) string {
	if _, ok := f.view.Assets[file]; ok || f.solo {
		return file
	}
	return cmp.Or(f.notes.Files[file].Key, file)
}

// isSource reports whether Portolan converted an asset, and lists it beside the conversion that holds its rows.
func (f *folder) isSource(key string) bool {
	asset, tracked := f.view.Assets[key]
	if !tracked || asset.Format != "" || f.view.Assets[conversionOf(key)].Format == "" {
		return false
	}
	hasRows, _ := format.HasRows(f.path(key))
	return hasRows
}

// twinOf returns the asset of another name that holds a working file's rows, if there is one.
func (f *folder) twinOf(file string) string {
	twin := cmp.Or(f.notes.Files[file].Twin, f.keyOf(file))
	if f.isSource(file) {
		twin = conversionOf(file)
	}
	if _, tracked := f.view.Assets[twin]; !tracked || twin == file {
		return ""
	}
	return twin
}

func conversionOf(file string) string { return stem(file) + ".parquet" }

// known lists the assets' files, and every other file that there is a note about.
func (f *folder) known() []string {
	var files []string
	covered := map[string]bool{}
	for file := range f.notes.Files {
		if isFile(f.path(file)) {
			files, covered[f.keyOf(file)], covered[file] = append(files, file), true, true
		}
	}
	for key := range f.view.Assets {
		if !covered[key] || isFile(f.path(key)) {
			files = append(files, key)
		}
	}
	return sortedSet(files)
}

// judge finds the state of one file. It reads the file only if its stamp has changed and the
// state depends on its content.
func (f *folder) judge(ctx context.Context, file string) (WorkingFile, error) {
	w, noted := WorkingFile{Path: file, Key: f.keyOf(file)}, f.notes.Files[file]
	asset, tracked := f.view.Assets[w.Key]
	switch present := isFile(f.path(file)); {
	case !present && tracked && (f.solo || noted.Matched != "" && f.knows(f.notes, w.Key, asset)):
		w.State = Deleted
	case !present:
		w.State = Absent
	case !tracked && noted.Kept:
		w.State, w.Kept = Untracked, true
	case !tracked && (noted.Ignored || noted.Matched == "" && f.isExport(file)):
		w.State = Ignored
	case !tracked && (noted.Matched == "" || f.solo):
		w.State = Untracked
	}
	if w.State != "" {
		return w, nil
	}
	var err error
	w.content, err = contentOf(ctx, f.path(file), noted.content)
	unedited := !f.solo && w.content.Digest == noted.Matched
	switch {
	case tracked && (w.content.Digest == f.digestOf(w.Key) || unedited && noted.Asset == asset.Digest()):
		w.State = Tracked
	case unedited:
		w.State, w.Version = OtherVersion, noted.Version
	case tracked:
		w.State = Modified
	default:
		w.State = Untracked
	}
	return w, err
}

// digestOf covers an asset's sidecars also where Portolan listed them as assets of their own.
func (f *folder) digestOf(key string) string {
	sum := f.view.Assets[key].Checksum
	if sum.Sidecars == nil {
		sum.Sidecars = map[string]string{}
		for _, sidecar := range shapefile.Sidecars(f.path(key)) {
			if part, ok := f.view.Assets[path.Join(path.Dir(key), filepath.Base(sidecar))]; ok {
				sum.Sidecars[strings.ToLower(filepath.Ext(sidecar))] = part.SHA256
			}
		}
	}
	return sum.Digest()
}

// judgeAll judges files on every core.
func (f *folder) judgeAll(ctx context.Context, files []string) ([]WorkingFile, error) {
	judged := make([]WorkingFile, len(files))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i, file := range files {
		group.Go(func() (err error) {
			judged[i], err = f.judge(ctx, file)
			return err
		})
	}
	return judged, group.Wait()
}

// survey judges the assets' files and any others named, and remembers what it learned.
func (f *folder) survey(ctx context.Context, others ...string) ([]WorkingFile, error) {
	files, err := f.judgeAll(ctx, sortedSet(append(f.known(), others...)))
	if err != nil {
		return nil, err
	}
	files = slices.DeleteFunc(files, func(w WorkingFile) bool { // tracked sidecars aside, these are part of their Shapefile
		return w.State == Untracked && shapefile.IsSidecar(f.path(w.Path))
	})
	if slices.ContainsFunc(files, f.isNews) {
		// What is remembered can be worked out again, so a read-only folder is no obstacle.
		_ = f.p.locked(ctx, func() error {
			return f.p.editNotes(f.id, func(n *notes) { f.remember(n, files) })
		})
	}
	return files, nil
}

func (f *folder) isNews(w WorkingFile) bool {
	noted := f.notes.Files[w.Path]
	asset := f.view.Assets[w.Key]
	return w.content.Digest != "" && w.content != noted.content ||
		w.State == Tracked && (noted.Matched != w.content.Digest || noted.Asset != asset.Digest() || !f.notes.sawLast(w.Key, asset))
}

// remember puts judgements into the notes, unless another process has noted something newer.
func (f *folder) remember(n *notes, files []WorkingFile) {
	if f.exists() {
		n.follow(f.view)
	}
	for _, w := range files {
		noted := n.Files[w.Path]
		switch {
		case !f.isNews(w) || noted != f.notes.Files[w.Path]:
		case w.State == Tracked:
			n.match(w.Path, w.content, w.Key, f.view)
			n.see(w.Key, f.view.Assets[w.Key])
		default:
			noted.content = w.content
			n.Files[w.Path] = noted
		}
	}
}

// knows reports whether an asset is as this folder left it or last saw it.
func (f *folder) knows(n *notes, key string, asset collection.Asset) bool {
	if !n.hasSeen(key, asset) {
		return asset.Origin == f.p.origin() // published here, by a process that has not lived to note it
	}
	return n.sawLast(key, asset) || !f.shared // in a shared catalog, a return to earlier content is someone's change too
}

// guard refuses to publish over, or remove, assets that this folder has not seen as they now are.
// files maps each key to the working file that would replace it.
func (f *folder) guard(ctx context.Context, files map[string]string) func(map[string]collection.Asset) error {
	return func(assets map[string]collection.Asset) error {
		notes, err := f.p.readNotes(f.id) // another process in this folder may just have published
		if err != nil || f.solo {
			return err
		}
		for _, key := range slices.Sorted(maps.Keys(files)) {
			asset, ok := assets[key]
			if !ok || f.knows(notes, key, asset) || !f.shared && notes.Seen[key] == nil {
				continue
			}
			if c, err := contentOf(ctx, f.path(files[key]), notes.Files[files[key]].content); err == nil && c.Digest == asset.Digest() {
				continue
			}
			return fmt.Errorf("%s %w since this folder last saw it; take theirs with 'firn restore %s', or replace it with 'firn add --force'",
				path.Join(f.id, key), ErrChangedElsewhere, f.id)
		}
		return nil
	}
}

// withSidecars lists a working file and, for a Shapefile, its other parts.
func withSidecars(file string) []string { return append(shapefile.Sidecars(file), file) }

func sortedSet(names []string) []string {
	slices.Sort(names)
	return slices.Compact(names)
}

func stem(name string) string { return strings.TrimSuffix(name, path.Ext(name)) }
