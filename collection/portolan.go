package collection

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/firn/firn/change"
	"github.com/firn/firn/internal/iceberg/lake"
)

// summaryAssetBytes limits the asset list in a summary, which every later commit writes again.
const summaryAssetBytes = 8 << 10

// portolanSummary gives the six properties by which Portolan knows a version.
func portolanSummary(version Version, view *View) map[string]string {
	type listed struct {
		SHA256 string `json:"sha256"`
		Size   int64  `json:"size_bytes"`
		Href   string `json:"href"`
	}
	assets := map[string]listed{}
	for key, asset := range view.Assets {
		assets[key] = listed{asset.SHA256, asset.Size, asset.Href}
	}
	assetList := jsonText(assets)
	if len(assetList) > summaryAssetBytes {
		assetList = "{}"
	}
	format, names, types := "parquet", []string{}, map[string]string{}
	if view.Geo != nil {
		format = "geoparquet"
	}
	arrowNames := map[string]string{"int": "int32", "long": "int64", "boolean": "bool"}
	for _, field := range view.Schema.Fields() {
		name := change.FormatType(field.Type)
		names, types[field.Name] = append(names, field.Name), cmp.Or(arrowNames[name], name)
	}
	return map[string]string{
		versionKey: version.Number, breakingKey: strconv.FormatBool(version.Breaking), messageKey: version.Message,
		assetsKey: assetList, changesKey: jsonText(append([]string{}, version.Changes...)),
		schemaKey: jsonText(map[string]any{"type": format, "fingerprint": map[string]any{"columns": names, "types": types}}),
	}
}

func portolanAssets(snapshot *table.Snapshot) (assets map[string]Asset, err error) {
	if err := json.Unmarshal([]byte(cmp.Or(summaryOf(snapshot)[assetsKey], "{}")), &assets); err != nil {
		return nil, fmt.Errorf("version %s: its %s is damaged: %w", numberOf(snapshot), assetsKey, err)
	}
	for key, asset := range assets {
		if strings.EqualFold(path.Ext(key), ".parquet") { // Portolan takes rows from nothing else
			asset.Format = "Parquet"
			assets[key] = asset
		}
	}
	return assets, nil
}

// portolanRecord works out a record for a version that Portolan wrote, from its conventions.
// Its geohashes need longitude and latitude, so those are taken for the CRS that it did not keep.
func portolanRecord(meta table.Metadata, snapshot *table.Snapshot) (*record, error) {
	assets, err := portolanAssets(snapshot)
	if err != nil {
		return nil, err
	}
	r := &record{Assets: assets, fromPortolan: true, Foreign: true, SpecID: meta.DefaultPartitionSpec()}
	r.Rows, _ = lake.SummaryCount(snapshot, "total-records")
	schema := schemaOf(meta, snapshot)
	idOf := func(name string, t iceberg.Type) int {
		if field, ok := schema.FindFieldByName(name); ok && field.Type.Equals(t) {
			return field.ID
		}
		return 0
	}
	types := iceberg.PrimitiveTypes
	r.Derived.Asset, r.Derived.Geohash = idOf(assetColumn, types.String), map[int]int{}
	if id := cmp.Or(idOf("geometry", types.Binary), idOf("geom", types.Binary)); id != 0 {
		r.Geometry = []geometryField{{ID: id}}
		for i, name := range boxColumns {
			r.Derived.Box[i] = idOf(name, types.Float64)
		}
		for length := 3; length <= 4; length++ {
			if id := idOf(fmt.Sprint("geohash_", length), types.String); id != 0 {
				r.Derived.Geohash[length] = id
			}
		}
	}
	columnTree(schema, r.Derived.IDs()).walk(func(c *column) { r.Owned = append(r.Owned, c.ID) })
	return r, nil
}

// addRebuild adds the assets that stay to the inputs, because Portolan's rows cannot be told
// apart. It fails, naming them, if files with rows are missing or differ from what was recorded.
func (p *publishing) addRebuild(ctx context.Context, next *record, inputs []*input, result *Published) ([]*input, error) {
	var needed []string
	for _, key := range slices.Sorted(maps.Keys(next.Assets)) {
		asset, same := next.Assets[key], false
		name, inside := strings.CutPrefix(asset.Href, p.id+"/")
		if !inside {
			name = key
		}
		if p.Folder != "" && fs.ValidPath(name) {
			in, err := p.input(ctx, File{Key: key, Path: filepath.Join(p.Folder, filepath.FromSlash(name))})
			if err == nil {
				same, err = in.matches(asset)
			}
			if err != nil && !errors.Is(err, fs.ErrNotExist) {
				return nil, err
			}
			if same {
				in.verbatim, inputs = asset.Format == "", append(inputs, in)
				delete(next.Assets, key)
			}
		}
		if !same && asset.Format != "" {
			needed = append(needed, asset.Href)
		}
	}
	if len(needed) > 0 {
		return nil, fmt.Errorf("%w: Portolan wrote %s without noting which file each row came from, so Firn must rebuild its rows once. "+
			"It needs these files, which are missing or have changed: %s. Put them back, or add or remove them in the same command",
			ErrIncompatible, p.id, strings.Join(needed, ", "))
	}
	next.Foreign = false
	result.Notices = append(result.Notices, "the rows that Portolan wrote were rebuilt from the tracked files; earlier versions are as they were")
	return inputs, nil
}
