package worktree

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"

	"github.com/zeebo/xxh3"

	"github.com/firn/firn/internal/disk"
	"github.com/firn/firn/internal/format"
	"github.com/firn/firn/internal/portolan"
)

// Output is a file that Firn wrote, such as an export. Adds leave it out for as long as it stays the same.
type Output struct {
	Size int64 `json:"size"`
	// Hash is XXH3, because SHA-256 would take longer than the export.
	Hash string `json:"xxh3"`
}

// RootOutputs names the index that lists the outputs of all collections. It is used for files outside any collection.
const RootOutputs = ".outputs"

// OutputHasher works out the [Output] of what is written to it.
type OutputHasher struct {
	hash xxh3.Hasher
	size int64
}

func (h *OutputHasher) Write(data []byte) (int, error) {
	h.size += int64(len(data))
	return h.hash.Write(data)
}

// Output describes what has been written so far.
func (h *OutputHasher) Output() Output {
	return Output{h.size, fmt.Sprintf("%x", h.hash.Sum128().Bytes())}
}

// OutputOf reads a file, and the other files that belong to it. The size is that of the file alone.
func OutputOf(file string) (Output, error) {
	var h OutputHasher
	for _, part := range withParts(file) {
		in, err := os.Open(part)
		if err != nil {
			return Output{}, err
		}
		h.size = 0
		if _, err := io.Copy(&h, in); errors.Join(err, in.Close()) != nil {
			return Output{}, err
		}
	}
	return h.Output(), nil
}

// NoteOutput records an output, so that adds skip it even if it is renamed. It is recorded for the collection id and for the
// folder of file, and either may be empty. Errors are ignored, because a read-only project must still export.
func (t *Tree) NoteOutput(ctx context.Context, output Output, id, file string) {
	const remembered = 100
	ids := []string{id, RootOutputs}
	if rel, err := t.Relative(file); file != "" && err == nil && path.Dir(rel) != "." {
		ids = append(ids, ID(t.Locate(rel, nil).Dir))
	}
	for _, id := range slices.DeleteFunc(slices.Compact(ids), func(id string) bool { return id == "" }) {
		_ = t.Locked(ctx, func() error {
			return t.EditIndex(id, func(x *Index) error {
				if !slices.Contains(x.Outputs, output) {
					x.Outputs = append(x.Outputs[max(0, len(x.Outputs)+1-remembered):], output)
				}
				return nil
			})
		})
	}
}

// WhyIgnored returns a reason if the file is one of the index's outputs, and otherwise "".
func (x *Index) WhyIgnored(file string) string {
	if len(x.Outputs) == 0 {
		return ""
	}
	if info, err := os.Stat(file); err != nil || !slices.ContainsFunc(x.Outputs, func(o Output) bool { return o.Size == info.Size() }) {
		return ""
	}
	if output, err := OutputOf(file); err != nil || !slices.Contains(x.Outputs, output) {
		return ""
	}
	return outputReason
}

// CheckOutput fails with [ErrUnrecorded] if overwriting a file would lose the only copy of some data, or
// one of the project's own files. It also refuses an asset's working file, because the next add would then
// duplicate other assets' rows.
func (t *Tree) CheckOutput(ctx context.Context, file string) error {
	rel, err := t.Relative(file)
	if err != nil || !disk.IsFile(file) {
		return nil
	}
	const advice = "write somewhere else, or replace it with --force"
	if Within(rel, PrivateDir) || portolan.IsDescription(rel) {
		return fmt.Errorf("%s %w; %s", rel, ErrUnrecorded, advice)
	}
	place := t.Locate(t.MainFile(rel), nil)
	if place.HasRows && format.HasLayers(rel) && t.isSplit(t.layerPlaces(ctx, place)) {
		return fmt.Errorf("%s is the working file of several collections; %s", rel, advice)
	}
	if !t.IsCollection(place.Dir) {
		return nil
	}
	f, err := t.Open(ctx, ID(place.Dir))
	if err != nil {
		return err
	}
	item, err := f.Item(ctx, place)
	switch {
	case err != nil || item.Ignored == outputReason:
		return err
	case item.State == Tracked || item.State == OtherVersion || item.State == Renamed:
		return fmt.Errorf("%s is a working file of %s; %s", rel, f.ID, advice)
	}
	return fmt.Errorf("%s %w; %s", rel, ErrUnrecorded, advice)
}

// Item reconciles one file, which must be there.
func (f *Folder) Item(ctx context.Context, place Place) (Item, error) {
	items, err := f.Reconcile(ctx, f.View, []Place{place}, true)
	if at := slices.IndexFunc(items, func(i Item) bool { return i.Path == place.Path && i.State != Absent }); at >= 0 {
		return items[at], err
	}
	return Item{}, cmp.Or(err, error(&fs.PathError{Op: "open", Path: f.Name(place.Path), Err: fs.ErrNotExist}))
}
