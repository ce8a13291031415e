package history

import (
	"cmp"
	"encoding/json"
	"fmt"
	"path"
	"strconv"
	"strings"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/firn/firn/change"
	"github.com/firn/firn/internal/iceberg/lake"
	"github.com/firn/firn/internal/iceberg/schematree"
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
	assetList := JSONText(assets)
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
		assetsKey: assetList, changesKey: JSONText(append([]string{}, version.Changes...)),
		schemaKey: JSONText(map[string]any{"type": format, "fingerprint": map[string]any{"columns": names, "types": types}}),
	}
}

func portolanAssets(snapshot *table.Snapshot) (assets map[string]Asset, err error) {
	if err := json.Unmarshal([]byte(cmp.Or(summaryOf(snapshot)[assetsKey], "{}")), &assets); err != nil {
		return nil, fmt.Errorf("version %s: its %s is damaged: %w", NumberOf(snapshot), assetsKey, err)
	}
	for key, asset := range assets {
		if strings.EqualFold(path.Ext(key), ".parquet") { // Portolan takes rows from nothing else
			asset.Format = "Parquet"
			assets[key] = asset
		}
	}
	FillIDs(assets)
	return assets, nil
}

// portolanRecord infers a record for a version that Portolan wrote. Portolan stores no CRS, but its geohashes need longitude
// and latitude, so those are assumed.
func portolanRecord(meta table.Metadata, snapshot *table.Snapshot) (*Record, error) {
	assets, err := portolanAssets(snapshot)
	if err != nil {
		return nil, err
	}
	r := &Record{Assets: assets, FromPortolan: true, Foreign: true, SpecID: meta.DefaultPartitionSpec()}
	r.fillNames()
	r.Rows, _ = lake.SummaryCount(snapshot, "total-records")
	schema := schemaOf(meta, snapshot)
	idOf := func(name string, t iceberg.Type) int {
		if field, ok := schema.FindFieldByName(name); ok && field.Type.Equals(t) {
			return field.ID
		}
		return 0
	}
	types := iceberg.PrimitiveTypes
	r.Derived.Asset, r.Derived.Geohash = idOf(AssetColumn, types.String), map[int]int{}
	if id := cmp.Or(idOf("geometry", types.Binary), idOf("geom", types.Binary)); id != 0 {
		r.Geometry = []GeometryField{{ID: id}}
		for i, name := range BoxColumns {
			r.Derived.Box[i] = idOf(name, types.Float64)
		}
		for length := 3; length <= 4; length++ {
			if id := idOf(fmt.Sprint("geohash_", length), types.String); id != 0 {
				r.Derived.Geohash[length] = id
			}
		}
	}
	schematree.Of(schema, r.Derived.IDs()...).Walk(func(c *schematree.Field) { r.Owned = append(r.Owned, c.ID) })
	return r, nil
}
