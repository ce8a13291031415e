package remote

import (
	"context"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"github.com/Masterminds/semver/v3"

	"github.com/firn/firn/collection"
	"github.com/firn/firn/internal/portolan/versions"
	"github.com/firn/firn/internal/publish/stac"
)

const (
	deepestCatalog = 16
	mostDocuments  = 100_000
)

// Tree is what a catalog's links lead to.
type Tree struct {
	Collections []string
	// Catalogs holds their documents by folder. The root is ".".
	Catalogs map[string]*stac.Object
}

// Root returns the top catalog's document, which must be there.
func (c *Catalog) Root(ctx context.Context) (*stac.Object, error) {
	doc, err := c.Document(ctx, stac.CatalogFile)
	if err == nil && doc == nil {
		err = fmt.Errorf("no catalog is published at %s: %s: %w", c.Name, stac.CatalogFile, fs.ErrNotExist)
	}
	return doc, err
}

// Walk follows the child links. Each must lead further down, so there can be no cycle.
func (c *Catalog) Walk(ctx context.Context) (*Tree, error) {
	root, err := c.Root(ctx)
	if err != nil {
		return nil, err
	}
	tree := &Tree{Catalogs: map[string]*stac.Object{".": root}}
	for queue := []string{"."}; len(queue) > 0; queue = queue[1:] {
		dir := queue[0]
		for _, href := range stac.Hrefs(tree.Catalogs[dir], "child") {
			file := path.Join(dir, stac.LocalPath(href))
			if inside, ok := strings.CutPrefix(href, c.Name+"/"); ok {
				file = stac.LocalPath(inside)
			}
			child, name := path.Dir(file), path.Base(file)
			switch {
			case collection.CheckID(child) != nil || dir != "." && !strings.HasPrefix(child, dir+"/") || name != stac.CatalogFile && name != stac.CollectionFile:
				return nil, c.invalid(path.Join(dir, stac.CatalogFile), "its link to %.200q does not lead to a catalog or collection below it; -c takes one collection without following links", href)
			case strings.Count(child, "/") >= deepestCatalog || len(tree.Catalogs)+len(tree.Collections) >= mostDocuments:
				return nil, c.invalid(file, "the catalog is over the limit of %d levels or %d parts", deepestCatalog, mostDocuments)
			case name == stac.CollectionFile:
				tree.Collections = append(tree.Collections, child)
			case tree.Catalogs[child] == nil:
				if tree.Catalogs[child], err = c.Document(ctx, file); err != nil {
					return nil, err
				} else if tree.Catalogs[child] == nil {
					return nil, c.invalid(file, "it is linked to, but is not there")
				}
				queue = append(queue, child)
			}
		}
	}
	slices.Sort(tree.Collections)
	tree.Collections = slices.Compact(tree.Collections)
	return tree, nil
}

// Collection is a collection as the remote has it. One that it lacks has no versions.
type Collection struct {
	ID  string
	Log versions.Log
	// Files holds the current version's assets, by their paths in the collection's folder. All are safe to write there.
	Files map[string]versions.Asset

	// FromSTAC means that there is no versions.json, and that Log has one version, made from collection.json.
	// A file's checksum is then empty, and its size -1, where that does not give them.
	FromSTAC bool

	logText []byte
}

// Collection reads and checks a collection's history.
func (c *Catalog) Collection(ctx context.Context, id string) (*Collection, error) {
	file := path.Join(id, versions.File)
	text, err := c.Read(ctx, file)
	there := &Collection{ID: id, Log: versions.NewLog(), Files: map[string]versions.Asset{}, logText: text}
	if err != nil {
		return nil, err
	}
	if there.FromSTAC = text == nil; there.FromSTAC {
		file = path.Join(id, stac.CollectionFile)
		if there.Log, err = c.logFromSTAC(ctx, id); err != nil {
			return nil, err
		}
	} else if err := json.Unmarshal(text, &there.Log); err != nil {
		return nil, c.invalid(file, "it is not a history of versions (%v)", err)
	}
	for _, entry := range there.Log.Versions {
		if _, err := semver.StrictNewVersion(entry.Number); err != nil || entry.Time().IsZero() {
			return nil, c.invalid(file, "version %.40q needs a number such as 1.2.0, and a time", entry.Number)
		}
	}
	assets, folded := there.Log.Last().Assets, map[string]bool{}
	for _, key := range slices.Sorted(maps.Keys(assets)) {
		asset := assets[key]
		name, safe := NameOf(id, asset.Href)
		sum, err := hex.DecodeString(asset.SHA256)
		switch {
		case !safe:
			return nil, c.invalid(file, "the asset at %.200q is not an ordinary file inside the collection", asset.Href)
		case (err != nil || len(sum) != 32 || asset.Size < 0) && (!there.FromSTAC || asset.SHA256 != ""):
			return nil, c.invalid(file, "the asset at %q needs a SHA-256 and a size", asset.Href)
		case folded[strings.ToLower(name)]:
			return nil, c.invalid(file, "two assets would be saved as %q", name)
		}
		asset.SHA256 = strings.ToLower(asset.SHA256)
		there.Files[name], folded[strings.ToLower(name)] = asset, true
	}
	return there, nil
}

// NameOf returns the path inside a collection that an asset's href stands for, and whether a file
// may safely be written there. Hidden files are not safe: they hold settings, hooks and secrets.
func NameOf(id, href string) (name string, safe bool) {
	name, inside := strings.CutPrefix(href, id+"/")
	if parts := strings.SplitN(name, "/", 3); len(parts) == 3 && parts[0] == incomingFolder {
		name = parts[2]
	}
	hidden := slices.ContainsFunc(strings.Split(name, "/"), func(part string) bool {
		return strings.HasPrefix(part, ".") && !slices.Contains([]string{".zarray", ".zattrs", ".zgroup", ".zmetadata"}, part)
	})
	odd := strings.ContainsFunc(href, func(r rune) bool { return r == '\\' || unicode.IsControl(r) })
	return name, inside && fs.ValidPath(href) && filepath.IsLocal(name) && !hidden && !odd
}
