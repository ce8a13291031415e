package publish

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"net/url"
	"path"
	"slices"
	"strings"
	"unicode"

	"github.com/firn/firn/collection"
	"github.com/firn/firn/internal/history"
	"github.com/firn/firn/internal/publish/describe"
	"github.com/firn/firn/internal/publish/remote"
	"github.com/firn/firn/internal/publish/site"
	"github.com/firn/firn/internal/publish/stac"
	"github.com/firn/firn/internal/settings"
	"github.com/firn/firn/internal/worktree"
)

const downloadsFolder = "downloads"

// siteSettings are those of one collection.
type siteSettings struct {
	downloads []collection.Format
	basemap   string
}

func readSiteSettings(tree *worktree.Tree, id string) (s siteSettings, err error) {
	isSeparator := func(r rune) bool { return r == ',' || unicode.IsSpace(r) }
	for _, name := range strings.FieldsFunc(tree.Settings.Get(settings.Downloads, id).Value, isSeparator) {
		switch format := collection.Format(strings.ToLower(name)); {
		case slices.Contains([]collection.Format{collection.GeoPackage, collection.CSV, collection.GeoJSON}, format):
			s.downloads = append(s.downloads, format)
		case format != "none":
			return s, fmt.Errorf("the setting %s of %s has %q; give any of gpkg, csv and geojson with commas, or none", settings.Downloads, id, name)
		}
	}
	slices.Sort(s.downloads)
	s.downloads = slices.Compact(s.downloads)
	if s.basemap = tree.Settings.Get(settings.Basemap, id).Value; s.basemap == "" || s.basemap == "none" {
		return siteSettings{downloads: s.downloads}, nil
	}
	if u, err := url.Parse(s.basemap); err != nil || u.Scheme != "https" && u.Scheme != "http" || u.User != nil || strings.Contains(s.basemap, "{z}") {
		return s, fmt.Errorf("the setting %s of %s must be the web address of a MapLibre style, with no user or password, or none", settings.Basemap, id)
	}
	return s, nil
}

// addConversions makes the tiles and the other downloads: from all the rows of a table, or else from each file of rows.
func (r *upload) addConversions(ctx context.Context, files []publicFile) error {
	wanted, err := readSiteSettings(r.Tree, r.ID)
	if err != nil {
		return err
	}
	formats := wanted.downloads
	if r.View.Geo.PrimaryColumn() == nil {
		formats = slices.DeleteFunc(formats, func(f collection.Format) bool { return f == collection.GeoJSON })
	} else if !r.noTiles && describe.Extent(r.View) != nil &&
		!slices.ContainsFunc(files, func(f publicFile) bool { return stac.FormatOf(f.name).Name == "PMTiles" }) {
		formats = append(formats, collection.PMTiles)
	}
	var sources []rowSource
	for i, file := range files {
		switch sum := r.files[i].SHA256; {
		case !file.rows:
		case r.View.Table == nil: // on the file backend, assets may have different columns
			sources = append(sources, rowSource{stem(file.name), file.keys[0], []string{sum}})
		case sources == nil:
			sources = []rowSource{{path.Base(r.ID), "", []string{sum}}}
		default:
			sources[0].checksums = append(sources[0].checksums, sum)
		}
	}
	taken := map[string]bool{}
	for _, file := range files {
		taken[strings.ToLower(file.name)] = true
	}
	for _, source := range sources {
		for _, format := range formats {
			name := source.stem + "." + string(format)
			if format != collection.PMTiles {
				name = path.Join(downloadsFolder, name)
			}
			name = history.FreeName(name, func(name string) bool { return taken[strings.ToLower(name)] })
			taken[strings.ToLower(name)] = true
			// A conversion that cannot be made is no reason to stop publishing the data.
			if err := r.addConversion(ctx, name, source, format); errors.Is(err, errors.ErrUnsupported) || errors.Is(err, worktree.ErrUnrecorded) {
				r.notice("%s is left out: %v", name, err)
			} else if err != nil {
				return err
			}
		}
	}
	return nil
}

// rowSource is the rows of one asset or, with no key, of all. The checksums are those of their published files.
type rowSource struct {
	stem, key string
	checksums []string
}

// addConversion exports rows, unless the remote's file was made from the same ones.
func (r *upload) addConversion(ctx context.Context, name string, source rowSource, format collection.Format) error {
	sum := sha256.Sum256(fmt.Append(nil, source.checksums))
	madeFrom := hex.EncodeToString(sum[:16])
	out := r.madeBefore(name, madeFrom)
	if !r.target.Has(out) {
		q := collection.Query{Asset: source.key}
		if primary := r.View.Geo.PrimaryColumn(); primary != nil && primary.Covering != "" && r.View.Schema != nil {
			for _, field := range r.View.Schema.Fields() { // leave out the bbox column, which a clone has only because publishing added it
				if field.Name != primary.Covering && r.View.Table != nil {
					q.Columns = append(q.Columns, field.Name)
				}
			}
		}
		var written *collection.Written
		var err error
		if out, written, err = r.export(ctx, name, q, collection.WriteOptions{Format: format}); err != nil {
			return err
		}
		for _, notice := range written.Notices {
			r.notice("%s: %s", name, notice)
		}
	}
	described := stac.PublicAsset{MadeFrom: madeFrom, Role: stac.DownloadRole, Title: "The rows as " + stac.FormatOf(name).Name}
	if format == collection.PMTiles {
		described.Role, described.Title, described.Layers = "visual", "Vector tiles", []string{path.Base(r.ID)}
	}
	r.addMade(out, described)
	return nil
}

func (r *upload) addStyle(private *stac.Object) {
	if style := r.facts.PlainStyle(private); style != nil {
		out := fileOf(stac.StyleFile, style)
		r.addMade(out, stac.PublicAsset{MadeFrom: out.SHA256[:32], Role: "style", Title: "Plain style"})
	}
}

func fileOf(name string, content []byte) remote.File {
	sum := sha256.Sum256(content)
	return remote.File{Name: name, SHA256: hex.EncodeToString(sum[:]), Size: int64(len(content)), Write: remote.Copy(content)}
}

// madeBefore returns a file with the checksum and size that it has on the remote, if it was made from the same input.
// Otherwise it has only a name.
func (r *upload) madeBefore(name, madeFrom string) remote.File {
	if r.made == nil {
		r.made = map[string]stac.Listed{}
		for _, old := range stac.Assets(r.target.Doc) {
			r.made[old.Path] = old
		}
	}
	if old := r.made[name]; old.MadeFrom == madeFrom {
		return remote.File{Name: name, SHA256: old.SHA256, Size: old.Size}
	}
	return remote.File{Name: name}
}

// addMade publishes a generated file. It is listed in STAC but in no version, so a pull does not fetch it.
func (r *upload) addMade(out remote.File, described stac.PublicAsset) {
	described.Asset, described.At, described.From = stac.Asset{Path: out.Name, SHA256: out.SHA256, Size: out.Size}, out.Name, out.Name
	r.files, r.facts.Assets = append(r.files, out), append(r.facts.Assets, described)
}

// pages returns the generated README.md, AGENTS.md and web page, except any that the user has written.
func (r *upload) pages(ctx context.Context) ([]remote.Document, error) {
	wanted, err := readSiteSettings(r.Tree, r.ID)
	if err != nil {
		return nil, err
	}
	crs := r.crsName()
	pages := []remote.Document{{Name: stac.ReadmeFile, Data: stac.Readme(r.public, crs)}, {Name: stac.AgentsFile, Data: stac.Agents(r.public, crs)}}
	old, err := r.push.Read(ctx, path.Join(r.ID, site.File))
	if err != nil {
		return nil, err
	}
	if _, wasTracked := r.there.Files[site.File]; old == nil || wasTracked || site.IsGenerated(old) {
		page, err := site.Collection{Doc: r.public, Log: r.logWith(r.entry), Files: r.facts.Assets, CRS: crs, Basemap: wanted.basemap}.Page()
		if err != nil {
			return nil, err
		}
		pages = append(pages, remote.Document{Name: site.File, Data: page})
	}
	return slices.DeleteFunc(pages, func(page remote.Document) bool { _, own := r.entry.Assets[page.Name]; return own }), nil
}

// crsName gives the CRS of the rows or, without any, the one that all the rasters have.
func (r *upload) crsName() string {
	column := r.View.Geo.PrimaryColumn()
	if column == nil {
		for _, asset := range r.View.Assets {
			if column = cmp.Or(column, asset.Raster); asset.Raster != nil && !asset.Raster.CRS.Equal(column.CRS) {
				return ""
			}
		}
	}
	if column == nil {
		return ""
	}
	switch code := describe.CRSCode(column.CRS); code {
	case "":
		return column.CRS.Name()
	case "EPSG:4326": // which is also spelled as OGC:CRS84
		return "WGS 84 (EPSG:4326)"
	default:
		return fmt.Sprintf("%s (%s)", column.CRS.Name(), code)
	}
}

// pushCatalogPage writes a catalog's web page, unless the folder has one from a user or a collection. The pushed map holds
// the documents of this push by path, and other children are read from the remote.
func pushCatalogPage(ctx context.Context, push *remote.Push, dir string, doc *stac.Object, pushed map[string]*stac.Object) error {
	children, err := worktree.ForEach(ctx, stac.Linked(doc, "child"), func(ctx context.Context, file string) (child site.Child, err error) {
		child = site.Child{Dir: path.Dir(file), Doc: pushed[path.Join(dir, file)], Page: site.File}
		if child.Doc != nil || collection.CheckID(child.Dir) != nil {
			return child, nil
		}
		if child.Doc, err = push.Document(ctx, path.Join(dir, file)); child.Doc == nil {
			return child, ignoreInvalid(err)
		}
		page, err := push.Read(ctx, path.Join(dir, child.Dir, site.File))
		if page == nil { // another tool pushed it
			child.Page = stac.ReadmeFile
		}
		return child, ignoreInvalid(err)
	})
	if err != nil {
		return err
	}
	return push.Edit(ctx, path.Join(dir, site.File), func(old []byte) ([]byte, error) {
		if old != nil && !site.IsCatalog(old) {
			return old, nil
		}
		return site.Catalog(doc, slices.DeleteFunc(slices.Clone(children), func(c site.Child) bool { return c.Doc == nil }))
	})
}

// ignoreInvalid lets a push continue if someone else's collection is damaged.
func ignoreInvalid(err error) error {
	if errors.Is(err, remote.ErrInvalid) {
		return nil
	}
	return err
}
