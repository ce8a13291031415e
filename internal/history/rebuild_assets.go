package history

import (
	"cmp"
	"context"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/iceberg-go"

	"github.com/firn/firn/internal/format"
	"github.com/firn/firn/internal/format/source"
	"github.com/firn/firn/internal/geo"
	"github.com/firn/firn/internal/iceberg/schematree"
	"github.com/firn/firn/internal/iceberg/storage"
)

// rebuildAssets lists the assets that the record does not have yet.
func (b *rebuilding) rebuildAssets(ctx context.Context) error {
	listed, err := portolanAssets(b.version)
	if err != nil {
		return err
	}
	found, err := b.surveyRows(ctx)
	if err != nil {
		return err
	}
	if len(listed) == 0 { // the list was too long for the summary
		listed = b.inferAssets(found)
	}
	for key, asset := range listed {
		if _, backedUp := b.record.Assets[key]; backedUp {
			continue
		}
		asset = b.knownAsset(key, asset)
		if rows := found[asset.ID]; rows != nil && asset.Fields == nil {
			asset.Format, asset.Rows, asset.Extents = cmp.Or(format.NameOf(key), "Parquet"), rows.count, rows.extents()
			asset.Fields, asset.Untyped = b.fieldsOf(rows, len(found) == 1)
		} else if rows == nil && asset.Fields == nil && asset.Stored == "" && asset.SHA256 != "" {
			asset.Format, asset.Stored = "", path.Join(assetsFolder, asset.SHA256+CopyExtension(key))
		}
		if asset.SHA256 == "" {
			b.notice("the checksums of some files are lost, so Firn cannot tell whether their working files were edited; name the data files to 'firn add --force'")
		}
		b.record.Assets[key] = asset
	}
	return nil
}

// inferAssets starts from the parent's assets. It drops those whose rows are gone, and lists the changed
// ones without checksums.
func (b *rebuilding) inferAssets(found map[string]*surveyedRows) map[string]Asset {
	assets, version := maps.Clone(b.parentRecord().Assets), versionOf(b.version, nil)
	if assets == nil || version.AssetCount == 0 {
		assets = map[string]Asset{}
	}
	maps.DeleteFunc(assets, func(_ string, asset Asset) bool { return asset.Rows > 0 && found[asset.ID] == nil })
	for _, key := range version.Changes {
		assets[key] = Asset{ID: cmp.Or(assets[key].ID, key), Href: path.Join(b.Collection, key)}
	}
	maps.Copy(assets, b.record.Assets)
	keys := KeysByID(assets)
	for id := range found {
		if keys[id] == "" {
			assets[id] = Asset{ID: id, Href: path.Join(b.Collection, id)}
		}
	}
	return assets
}

// knownAsset returns another record's entry for the same file, if that fits this version's columns.
func (b *rebuilding) knownAsset(key string, listed Asset) Asset {
	for _, version := range versionSnapshots(b.meta) {
		known := cmp.Or(b.records[version.SnapshotID], &Record{}).Assets[key]
		if known.SHA256 != "" && known.SHA256 == listed.SHA256 {
			if listed = known; !slices.ContainsFunc(known.Fields, func(id int) bool { return !b.hasField(id) }) {
				break
			}
			listed.Fields = nil
		}
	}
	return listed
}

// surveyedRows sums up the rows of one asset.
type surveyedRows struct {
	count int64
	// valued marks the top-level columns that have a value. The keys of types and boxes are the ids of geometry columns.
	valued map[int]bool
	types  map[int]map[geo.Type]bool
	boxes  map[int]geo.Box
}

func (s *surveyedRows) extents() map[int]Extent {
	extents := map[int]Extent{}
	for id, types := range s.types {
		var extent Extent
		for _, t := range slices.Sorted(maps.Keys(types)) {
			extent.Types = append(extent.Types, t.String())
		}
		if box := s.boxes[id]; !box.IsEmpty() {
			extent.Box = &box
		}
		extents[id] = extent
	}
	return extents
}

// fieldsOf lists the fields of an asset. Columns that are always null count only if it is the version's only asset.
func (b *rebuilding) fieldsOf(rows *surveyedRows, alone bool) (fields, untyped []int) {
	for _, column := range schematree.Of(b.schema, b.record.Hidden()...).Members {
		if rows.valued[column.ID] {
			fields = append(fields, column.IDs()...)
		} else if alone && slices.Contains(b.record.Owned, column.ID) {
			fields, untyped = append(fields, column.IDs()...), append(untyped, column.IDs()...)
		}
	}
	slices.Sort(fields)
	return fields, untyped
}

// surveyRows reads the version, and sums up its rows by asset id.
func (b *rebuilding) surveyRows(ctx context.Context) (map[string]*surveyedRows, error) {
	r, found := b.record, map[string]*surveyedRows{}
	fields := schematree.Of(b.schema, r.Hidden()...).Fields(nil)
	err := b.rows.Read(ctx, iceberg.NewSchema(0, append(fields, AssetKeyField(r.AssetField()))...), func(batch arrow.RecordBatch) error {
		ids := batch.Column(len(fields)).(*array.String)
		for start, end := 0, 1; start < ids.Len(); start, end = end, end+1 {
			for end < ids.Len() && ids.Value(end) == ids.Value(start) {
				end++
			}
			id := ids.Value(start)
			if id == "" {
				r.Foreign = true
				continue
			}
			if found[id] == nil {
				found[strings.Clone(id)] = &surveyedRows{valued: map[int]bool{}, types: map[int]map[geo.Type]bool{}, boxes: map[int]geo.Box{}}
			}
			if err := found[id].add(batch.NewSlice(int64(start), int64(end)), fields, r.Geometry); err != nil {
				return err
			}
		}
		return nil
	})
	return found, err
}

func (s *surveyedRows) add(batch arrow.RecordBatch, fields []iceberg.NestedField, geometry []GeometryField) error {
	s.count += batch.NumRows()
	for i, field := range fields {
		values := batch.Column(i)
		s.valued[field.ID] = s.valued[field.ID] || values.NullN() < values.Len()
		at := slices.IndexFunc(geometry, func(g GeometryField) bool { return g.ID == field.ID })
		wkb, isBinary := values.(*array.Binary)
		for row := 0; at >= 0 && isBinary && row < wkb.Len(); row++ {
			if wkb.IsNull(row) {
				continue
			}
			shape, err := geo.Measure(wkb.Value(row), geometry[at].Edges != "")
			if err != nil {
				return err
			}
			if s.types[field.ID] == nil {
				s.types[field.ID], s.boxes[field.ID] = map[geo.Type]bool{}, geo.EmptyBox()
			}
			s.types[field.ID][shape.Type], s.boxes[field.ID] = true, s.boxes[field.ID].Union(shape.Box)
		}
	}
	return nil
}

// geometryInFooter returns the geometry columns that a data file declares, the primary one first.
func geometryInFooter(ctx context.Context, store storage.Store, location string) (fields []GeometryField, err error) {
	f, err := store.Open(ctx, location)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	footer, err := file.NewParquetReader(f)
	if err != nil || footer.MetaData().KeyValueMetadata().FindValue("geo") == nil {
		return nil, err
	}
	s, err := format.Open(ctx, location, source.Options{OpenFile: func(location string) (source.File, error) { return store.Open(ctx, location) }})
	if err != nil {
		return nil, err
	}
	defer s.Close()
	root := footer.MetaData().Schema.Root()
	for _, column := range cmp.Or(s.Geo, &geo.Metadata{}).Columns {
		field := GeometryField{ID: int(root.Field(root.FieldIndexByName(column.Name)).FieldID()), CRS: column.CRS, Edges: column.Edges, Epoch: column.Epoch}
		if fields = append(fields, field); column.Name == s.Geo.Primary {
			fields[0], fields[len(fields)-1] = field, fields[0]
		}
	}
	return fields, nil
}
