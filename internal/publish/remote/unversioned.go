package remote

import (
	"context"
	"crypto/sha256"
	"io"
	"io/fs"
	"math"
	"path"
	"slices"
	"time"

	"github.com/Masterminds/semver/v3"

	"github.com/firn/firn/internal/portolan/versions"
	"github.com/firn/firn/internal/publish/stac"
)

// logFromSTAC builds a history from collection.json, because Portolan's specification does not require versions.json. The
// log is empty if there is no collection.json.
func (c *Catalog) logFromSTAC(ctx context.Context, id string) (versions.Log, error) {
	log := versions.NewLog()
	doc, err := c.Document(ctx, path.Join(id, stac.CollectionFile))
	if err != nil || doc == nil {
		return log, err
	}
	entry := versions.Entry{Number: "1.0.0", Created: versions.Stamp(time.Unix(0, 0)), Assets: map[string]versions.Asset{}}
	if _, err := semver.StrictNewVersion(doc.Text("version")); err == nil {
		entry.Number = doc.Text("version")
	}
	if updated, err := time.Parse(time.RFC3339Nano, doc.Text("updated")); err == nil {
		entry.Created = versions.Stamp(updated)
	}
	list := func(dir string, doc *stac.Object) {
		for _, listed := range stac.Assets(doc) {
			if listed.MadeFrom != "" { // a push made it from the others
				continue
			}
			asset := versions.Asset{Href: path.Join(dir, listed.Path), SHA256: listed.SHA256, Size: listed.Size}
			if len(listed.SHA256) != 2*sha256.Size || listed.Size == 0 { // none, or another kind of hash
				asset.SHA256, asset.Size = "", -1
			}
			name, _ := NameOf(id, asset.Href)
			entry.Assets[name] = asset
		}
	}
	list(id, doc)
	items := stac.Linked(doc, "item")
	if len(items) > mostDocuments {
		return log, c.invalid(path.Join(id, stac.CollectionFile), "it is over the limit of %d items", mostDocuments)
	}
	for _, name := range slices.DeleteFunc(items, func(name string) bool { return !fs.ValidPath(name) }) {
		item, err := c.Document(ctx, path.Join(id, name))
		if err != nil {
			return log, err
		}
		if item == nil {
			return log, c.invalid(path.Join(id, name), "it is linked to, but is not there")
		}
		list(path.Join(id, path.Dir(name)), item)
	}
	log.Append(entry)
	return log, nil
}

// FillChecksums reads the files of which STAC gave no SHA-256, so that a pull can tell which have changed.
func (c *Catalog) FillChecksums(ctx context.Context, there *Collection) error {
	for name, asset := range there.Files {
		if asset.SHA256 != "" {
			continue
		}
		var err error
		if asset.SHA256, asset.Size, err = c.copy(ctx, io.Discard, asset.Href, math.MaxInt64); err != nil {
			return err
		}
		there.Files[name] = asset
	}
	return nil
}
