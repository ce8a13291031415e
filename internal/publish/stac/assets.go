package stac

import (
	"path"
	"slices"
	"strconv"
	"strings"
)

// trackedMark marks the documents and pictures that Firn added to the assets, as opposed to those that the user added.
const trackedMark = "firn:tracked"

// PortolanThumbnail ends the names of the previews that Portolan draws, and lists itself.
const PortolanThumbnail = ".thumb.jpg"

// Asset is a tracked file.
type Asset struct {
	Path   string // inside the collection, with forward slashes
	SHA256 string
	Size   int64
	CRS    string    // a code such as "EPSG:4326", if it has one
	Box    []float64 // of a raster, in its own CRS
}

func (c Collection) setAssets(doc *Object, memo Memo) error {
	var old, assets Object
	if err := doc.Get("assets", &old); err != nil {
		return err
	}
	unlisted := map[string]Asset{}
	for _, asset := range c.Assets {
		unlisted[asset.Path] = asset
	}
	for _, key := range old.keys {
		var entry Object
		if err := old.Get(key, &entry); err != nil {
			return err
		}
		file := LocalPath(entry.Text("href"))
		switch asset, tracked := unlisted[file]; {
		case tracked:
			asset.apply(&entry, c.Table != nil)
			assets.Set(key, entry)
			delete(unlisted, file)
		case wasTracked(entry):
			memo.shelve("asset:"+file, entry, "href", "type", "roles", "file:size", "file:checksum", "proj:code", "proj:bbox", trackedMark)
		default:
			assets.Set(key, entry)
		}
	}
	inItem := map[string]bool{} // Portolan lists a raster in the item of its folder
	for _, item := range Linked(doc, "item") {
		inItem[path.Dir(item)] = path.Dir(item) != "."
	}
	for _, asset := range c.Assets {
		if _, ok := unlisted[asset.Path]; ok && !inItem[path.Dir(asset.Path)] && !strings.HasSuffix(asset.Path, PortolanThumbnail) {
			var entry Object
			asset.apply(&entry, true)
			entry.SetIf(!wasTracked(entry), trackedMark, true)
			memo.unshelve("asset:"+asset.Path, &entry)
			assets.Set(freeKey(&assets, asset.Path), entry)
		}
	}
	doc.Set("assets", assets)
	return nil
}

// wasTracked reports whether Firn or Portolan wrote an asset's entry. That includes Portolan's link to the table's folder.
func wasTracked(entry Object) bool {
	var roles []string
	_ = entry.Get("roles", &roles)
	target := entry.Text("href")
	return entry.Has(trackedMark) ||
		entry.Text("type") == "application/x-iceberg" && isMachinePath(target) ||
		entry.Has("file:checksum") && LocalPath(target) != "" && slices.Contains(roles, "data")
}

// apply updates an asset's entry. It keeps a CRS that the entry already has, unless Firn has read the asset.
func (a Asset) apply(entry *Object, read bool) {
	format := FormatOf(a.Path)
	entry.Default("href", href(a.Path))
	entry.Default("type", format.MediaType)
	entry.Default("roles", []string{format.Role})
	entry.Set("file:size", a.Size)
	entry.Set("file:checksum", "1220"+a.SHA256) // the multihash prefix of SHA-256
	if a.CRS != "" || read {
		entry.SetIf(a.CRS != "", "proj:code", a.CRS)
		entry.SetIf(a.CRS != "" && a.Box != nil, "proj:bbox", a.Box)
	}
}

// freeKey returns an unused asset key: the file's stem, as in Portolan, or its whole name if the stem is taken.
func freeKey(assets *Object, file string) string {
	key := strings.TrimSuffix(file, path.Ext(file))
	if assets.Has(key) {
		key = file
	}
	for n := 2; assets.Has(key); n++ {
		key = file + "-" + strconv.Itoa(n)
	}
	return key
}

// Format is what a file's name says about it.
type Format struct{ Name, MediaType, Role string }

// FormatOf finds a file's format from its extension.
func FormatOf(file string) Format {
	switch extension := strings.ToLower(path.Ext(file)); extension {
	case ".parquet", ".geoparquet":
		return Format{"Parquet", "application/vnd.apache.parquet", "data"}
	case ".geojson":
		return Format{"GeoJSON", "application/geo+json", "data"}
	case ".geojsonl", ".geojsons", ".geojsonseq", ".ndjson", ".jsonl":
		return Format{"GeoJSON lines", "application/geo+json-seq", "data"}
	case ".gpkg":
		return Format{"GeoPackage", "application/geopackage+sqlite3", "data"}
	case ".shp":
		return Format{"Shapefile", "application/vnd.shp", "data"}
	case ".fgb":
		return Format{"FlatGeobuf", "application/vnd.flatgeobuf", "data"}
	case ".csv":
		return Format{"CSV", "text/csv", "data"}
	case ".tsv":
		return Format{"TSV", "text/tab-separated-values", "data"}
	case ".zip":
		return Format{"Zip", "application/zip", "data"}
	case ".tif", ".tiff":
		return Format{"GeoTIFF", "image/tiff; application=geotiff", "data"}
	case ".jp2":
		return Format{"JPEG 2000", "image/jp2", "data"}
	case ".laz":
		return Format{"LAZ", "application/vnd.laszip", "data"}
	case ".pmtiles":
		return Format{"PMTiles", "application/vnd.pmtiles", "visual"}
	case ".png":
		return Format{"PNG", "image/png", "overview"}
	case ".jpg", ".jpeg":
		return Format{"JPEG", "image/jpeg", "overview"}
	case ".json":
		return Format{"JSON", jsonType, "metadata"}
	case ".xml":
		return Format{"XML", "application/xml", "metadata"}
	case ".md":
		return Format{"Markdown", "text/markdown", "documentation"}
	case ".pdf":
		return Format{"PDF", "application/pdf", "documentation"}
	case ".txt":
		return Format{"Text", "text/plain", "documentation"}
	default:
		return Format{strings.ToUpper(strings.TrimPrefix(extension, ".")), "application/octet-stream", "metadata"}
	}
}
