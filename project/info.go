package project

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path"
	"strconv"
	"strings"

	"github.com/apache/iceberg-go/table"

	"github.com/firn/firn/collection"
	"github.com/firn/firn/internal/disk"
	"github.com/firn/firn/internal/iceberg/lake"
	"github.com/firn/firn/internal/iceberg/storage"
	"github.com/firn/firn/internal/publish/describe"
	"github.com/firn/firn/internal/publish/stac"
	"github.com/firn/firn/internal/worktree"
)

// Info describes one of three things: the project, a collection or a file. One field is set.
type Info struct {
	Catalog    *CatalogInfo
	Collection *CollectionInfo
	File       *FileInfo
}

// CatalogInfo describes the project, or a folder of collections.
type CatalogInfo struct {
	ID          string `json:"catalog_id"`
	Title       string `json:"title"`
	Description string `json:"description"`
	Backend     string `json:"backend"`
	Collections int    `json:"collection_count"`
}

// CollectionInfo describes a collection's current version.
type CollectionInfo struct {
	ID          string `json:"collection_id"`
	Title       string `json:"title"`
	Description string `json:"description"`
	Assets      int    `json:"item_count"`
	Size        int64  `json:"total_size_bytes"`
	HasParquet  bool   `json:"has_parquet"`
	// Table names the Iceberg table, if there is one.
	Table string `json:"table,omitempty"`
	// Location is the table's folder, and Metadata its current metadata file.
	Location string `json:"location,omitempty"`
	Metadata string `json:"metadata_location,omitempty"`
	// DuckDB is a statement, and PyIceberg a line of Python, that read the table's rows.
	DuckDB    string `json:"duckdb,omitempty"`
	PyIceberg string `json:"pyiceberg,omitempty"`
	Contents
}

// FileInfo describes a working file. Version is set only if some version holds the file's present content.
type FileInfo struct {
	Path   string `json:"path"`
	Format string `json:"format"`
	Size   int64  `json:"size_bytes"`
	State  State  `json:"status"`
	Contents
}

// Contents sums up rows or a raster. What does not apply is nil.
type Contents struct {
	Version *string `json:"version"`
	Rows    *int64  `json:"feature_count"`
	// Geometry lists the geometry types, with commas between them.
	Geometry *string `json:"geometry_type"`
	CRS      *string `json:"crs"`
	// Box is west, south, east and north, in WGS 84.
	Box     []float64 `json:"bbox"`
	Columns []Column  `json:"columns,omitempty"`
}

// Column is a column's name and its type, spelled as in STAC.
type Column struct {
	Name string `json:"name"`
	Type string `json:"type"`
}

// Info describes the file, folder or collection that target names. An empty target means the project.
func (p *Project) Info(ctx context.Context, target string) (*Info, error) {
	tree, err := p.tree(ctx)
	if err != nil {
		return nil, err
	}
	rel, outside := tree.Relative(cmp.Or(target, p.Root))
	if disk.IsFile(target) {
		if outside != nil {
			return nil, outside
		}
		file, err := fileInfo(ctx, tree, tree.MainFile(rel))
		return &Info{File: file}, err
	}
	if outside != nil || rel != "." {
		if rel, err = p.Collection(target); err != nil {
			if _, missing := os.Stat(target); missing != nil && path.Ext(target) != "" {
				return nil, missing
			}
			return nil, err
		}
	}
	if dir := tree.Dir(rel); !tree.IsCollection(dir) && disk.IsFile(tree.Path(dir, stac.CatalogFile)) {
		catalog, err := catalogInfo(ctx, tree, rel)
		return &Info{Catalog: catalog}, err
	}
	collection, err := p.collectionInfo(ctx, rel)
	return &Info{Collection: collection}, err
}

func catalogInfo(ctx context.Context, tree *worktree.Tree, dir string) (*CatalogInfo, error) {
	doc, err := tree.ReadSTAC(path.Join(tree.Dir(dir), stac.CatalogFile))
	if err != nil {
		return nil, err
	}
	info := &CatalogInfo{ID: doc.Text("id"), Title: doc.Text("title"), Description: doc.Text("description"), Backend: tree.Backend.Name()}
	ids, err := tree.Backend.Collections(ctx)
	for _, id := range ids {
		if worktree.Within(id, dir) {
			info.Collections++
		}
	}
	return info, err
}

func (p *Project) collectionInfo(ctx context.Context, id string) (*CollectionInfo, error) {
	view, err := p.Current(ctx, id)
	if err != nil {
		return nil, err
	}
	doc, err := p.paths().ReadSTAC(path.Join(p.paths().Dir(id), stac.CollectionFile))
	if err != nil {
		return nil, err
	}
	title := cmp.Or(doc.Text("title"), stac.Title(id))
	info := &CollectionInfo{ID: id, Title: title, Description: cmp.Or(doc.Text("description"), title), Assets: len(view.Assets), Contents: contentsOf(view)}
	if view.Schema == nil { // only Portolan has read the files
		info.Box = stac.Box(doc)
		_ = doc.Get("table:row_count", &info.Rows)
	}
	for key, asset := range view.Assets {
		info.Size += asset.Size
		info.HasParquet = info.HasParquet || stac.FormatOf(key).Name == "Parquet"
	}
	if view.Table != nil {
		info.describeTable(view.Table)
	}
	return info, nil
}

func (info *CollectionInfo) describeTable(tbl *table.Table) {
	info.Table = strings.Join(tbl.Identifier(), ".")
	info.Location, info.Metadata = storage.MaskURI(tbl.Location()), storage.MaskURI(tbl.MetadataLocation())
	start := info.Metadata
	if lake.HasVersionHint(tbl) { // the printed queries then stay valid after later commits
		start = info.Location
	}
	if start == "" { // a REST catalog may not report the metadata file
		return
	}
	path := start
	if local, isLocal := storage.LocalPath(start); isLocal {
		path = local
	}
	var duckHead, pythonHead string
	if head := tbl.CurrentSnapshot(); head != nil && lake.BranchName(tbl.Metadata()) != "" { // without a snapshot id, the queries would read main
		duckHead, pythonHead = fmt.Sprint(", snapshot_from_id = ", head.SnapshotID), fmt.Sprintf("; scan = table.scan(snapshot_id=%d)", head.SnapshotID)
	}
	info.DuckDB = "SELECT * FROM iceberg_scan('" + strings.ReplaceAll(path, "'", "''") + "'" + duckHead + ");"
	info.PyIceberg = "from pyiceberg.table import StaticTable; table = StaticTable.from_metadata(" + strconv.Quote(start) + ")" + pythonHead
}

func fileInfo(ctx context.Context, tree *worktree.Tree, rel string) (*FileInfo, error) {
	at := tree.Locate(rel, nil)
	file, state, number := collection.File{Key: at.Path, Path: tree.Path(rel)}, Untracked, ""
	if at.Dir != "." {
		f, err := tree.Open(ctx, worktree.ID(at.Dir))
		if err != nil {
			return nil, err
		}
		item, err := f.Item(ctx, at)
		if err != nil {
			return nil, err
		}
		file = file.ReadLike(f.View.Assets[item.Key])
		switch state = item.State; state {
		case Tracked, Renamed:
			number = f.View.Version.Number
		case OtherVersion:
			number = item.Base.Version
		}
	}
	view, err := collection.Describe(ctx, file)
	if err != nil {
		return nil, err
	}
	view.Version.Number = number
	asset := view.Assets[at.Path]
	info := &FileInfo{Path: rel, Format: cmp.Or(asset.Format, stac.FormatOf(rel).Name), Size: asset.Size, State: state, Contents: contentsOf(view)}
	if info.Format == "Parquet" && view.Geo != nil {
		info.Format = "GeoParquet"
	}
	return info, nil
}

func contentsOf(view *collection.View) Contents {
	c := Contents{Version: optional(view.Version.Number), Box: Extent(view)}
	if table := describe.Table(view); table != nil && len(table.Columns) > 0 {
		c.Rows, c.Geometry = &table.Rows, optional(strings.Join(table.GeometryTypes, ", "))
		for _, column := range table.Columns {
			c.Columns = append(c.Columns, Column{column.Name, column.Type})
		}
	}
	column := view.Geo.PrimaryColumn()
	for _, asset := range view.Assets {
		if len(view.Assets) == 1 {
			column = cmp.Or(column, asset.Raster)
		}
	}
	if column != nil {
		c.CRS = optional(cmp.Or(describe.CRSCode(column.CRS), column.CRS.String()))
	}
	return c
}

func optional(text string) *string {
	if text == "" {
		return nil
	}
	return &text
}
