package project

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"slices"

	"github.com/firn/firn/collection"
	"github.com/firn/firn/internal/disk"
	"github.com/firn/firn/internal/publish/stac"
)

// notes is what this folder remembers about one collection, or one catalog.json. Losing it loses no data: a file is
// then judged only by whether it equals the current version.
type notes struct {
	// Table is the UUID of the table whose versions the files matched.
	Table string `json:"table,omitempty"`
	// Files is keyed by the working file's path inside the collection.
	Files map[string]note `json:"files"`
	// Seen holds, by asset key, the starts of the digests that this folder has seen the asset
	// have, the latest last.
	Seen map[string][]string `json:"seen"`
	STAC stac.Memo           `json:"stac"`
	// Exports tells the collection's latest exports, wherever they are moved.
	Exports []exportMark `json:"exports,omitempty"`
	// Shared holds the times of the last versions that this folder pushed or pulled, which a prune may have forgotten.
	Shared []int64 `json:"shared,omitempty"`
}

// note is what is remembered about one working file.
type note struct {
	content
	// When it last matched a version, the file had the digest Matched and stood for the asset
	// Key, of digest Asset. They differ from the file's own for rows that restore wrote.
	Matched string `json:"matched,omitempty"`
	Key     string `json:"key,omitempty"`
	Asset   string `json:"asset,omitempty"`
	Version string `json:"version,omitempty"`
	// Kept, by rm, and Ignored, for Firn's output, leave the file out when its folder is added.
	Kept    bool `json:"kept,omitempty"`
	Ignored bool `json:"ignored,omitempty"`
	// Twin is the asset that holds this file's rows in another format, and that adding the file replaces.
	Twin string `json:"twin,omitempty"`
}

// content is a file's digest, which holds for as long as its stamp does.
type content struct {
	Stamp  string `json:"stamp,omitempty"`
	Digest string `json:"digest,omitempty"`
}

const seenLength = 16

func (n *notes) hasSeen(key string, asset collection.Asset) bool {
	return slices.Contains(n.Seen[key], shortDigest(asset))
}

func (n *notes) sawLast(key string, asset collection.Asset) bool {
	seen := n.Seen[key]
	return len(seen) > 0 && seen[len(seen)-1] == shortDigest(asset)
}

func (n *notes) see(key string, asset collection.Asset) {
	digest := shortDigest(asset)
	n.Seen[key] = append(slices.DeleteFunc(n.Seen[key], func(seen string) bool { return seen == digest }), digest)
}

func shortDigest(asset collection.Asset) string {
	digest := asset.Digest()
	return digest[:min(len(digest), seenLength)]
}

// follow forgets the matches with another table's versions, as after a change of catalog.
func (n *notes) follow(view *collection.View) {
	var table string
	if view.Table != nil {
		table = view.Table.Metadata().TableUUID().String()
	}
	if n.Table != "" && n.Table != table {
		for file, noted := range n.Files {
			noted.Matched, noted.Key, noted.Asset, noted.Version = "", "", "", ""
			n.Files[file] = noted
		}
	}
	n.Table = table
}

// match records that a working file stands for an asset of a version.
func (n *notes) match(file string, c content, key string, view *collection.View) {
	n.follow(view)
	n.Files[file] = note{
		content: c, Matched: c.Digest,
		Key: key, Asset: view.Assets[key].Digest(), Version: view.Version.Number,
	}
}

func (p *Project) notesPath(id string) string { return p.path(notesDir, url.PathEscape(id)+".json") }

func (p *Project) readNotes(id string) (*notes, error) {
	n := &notes{Files: map[string]note{}, Seen: map[string][]string{}, STAC: stac.Memo{}}
	data, err := os.ReadFile(p.notesPath(id))
	if errors.Is(err, fs.ErrNotExist) {
		return n, nil
	}
	if err != nil {
		return nil, err
	}
	if err := json.Unmarshal(data, n); err != nil || n.Files == nil || n.Seen == nil || n.STAC == nil {
		return nil, fmt.Errorf("%s is damaged; delete it, and Firn will look at the files of %s afresh", p.notesPath(id), id)
	}
	return n, nil
}

// editNotes changes a collection's notes as they are now on disk. The project must be locked.
func (p *Project) editNotes(id string, edit func(*notes)) error {
	n, err := p.readNotes(id)
	if err != nil {
		return err
	}
	before, _ := json.Marshal(n)
	edit(n)
	after, err := json.Marshal(n)
	if err != nil || bytes.Equal(before, after) {
		return err
	}
	return disk.WriteFile(p.notesPath(id), after)
}

// makeNotesDir keeps the notes out of Git, because they are true of this copy of the folder only.
func (p *Project) makeNotesDir() error {
	if ignore := p.path(notesDir, ".gitignore"); !isFile(ignore) {
		return disk.WriteFile(ignore, []byte("*\n"))
	}
	return nil
}

// stampOf returns a text that changes whenever the file or a sidecar does. It is empty for a file
// that has not settled.
func stampOf(file string) string {
	var stamp []byte
	for _, part := range withSidecars(file) {
		size, changed, err := lastChange(part)
		if err != nil || !disk.Settled(changed) {
			return ""
		}
		stamp = fmt.Appendf(stamp, "%d@%d;", size, changed.UnixNano())
	}
	return string(stamp)
}

// current reports whether c still describes a file with that stamp.
func (c content) current(stamp string) bool { return stamp != "" && stamp == c.Stamp }

// contentOf reads a file only if what is known about it is out of date.
func contentOf(ctx context.Context, file string, known content) (content, error) {
	stamp := stampOf(file)
	if known.current(stamp) {
		return known, nil
	}
	sum, err := collection.ChecksumOf(ctx, file)
	return content{stamp, sum.Digest()}, err
}

// noteWritten records that Firn wrote working files for the assets of a version, so that they
// count as clean. files maps each asset's key to its file's path inside the collection.
func (p *Project) noteWritten(ctx context.Context, view *collection.View, files map[string]string) error {
	contents := map[string]content{}
	for _, file := range files {
		c, err := contentOf(ctx, p.path(view.Collection, file), content{})
		if err != nil {
			return err
		}
		contents[file] = c
	}
	return p.settle(ctx, view.Collection, func(n *notes, current *collection.View) {
		for key, file := range files {
			n.match(file, contents[file], key, view)
			if asset, ok := current.Assets[key]; ok {
				n.see(key, asset)
			}
		}
	})
}
