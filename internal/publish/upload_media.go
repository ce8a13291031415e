package publish

import (
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/firn/firn/collection"
	"github.com/firn/firn/internal/disk"
	"github.com/firn/firn/internal/geo"
	"github.com/firn/firn/internal/portolan"
	"github.com/firn/firn/internal/publish/describe"
	"github.com/firn/firn/internal/publish/remote"
	"github.com/firn/firn/internal/publish/stac"
	"github.com/firn/firn/internal/publish/thumbnail"
	"github.com/firn/firn/internal/worktree"
)

// inspect finds what STAC says of a raster or of tiles.
func (r *upload) inspect(ctx context.Context, key string, described *stac.PublicAsset) (err error) {
	switch stac.FormatOf(key).Name {
	case "PMTiles":
		described.Layers, err = r.tileLayers(ctx, key)
	case "GeoTIFF":
		if raster := r.View.Assets[key].Raster; raster != nil {
			described.CRS, described.Box = describe.CRSCode(raster.CRS), describe.Corners(raster.Box)
			described.LonLat = describe.Extent(&collection.View{Description: collection.Description{Assets: map[string]collection.Asset{key: r.View.Assets[key]}}})
		}
		if item := path.Join(r.Dir, stac.ItemFile(path.Dir(key))); path.Dir(key) != "." && disk.IsFile(r.Tree.Path(item)) && portolan.IsGenerated(r.Tree.Path(item)) {
			if r.facts.Items[key], err = r.Tree.ReadSTAC(item); err != nil {
				return err
			}
		}
		var start []byte
		start, err = r.head(ctx, key, 1024)
		// GDAL notes the layout of a COG just after the header.
		if described.Optimized = bytes.Contains(start, []byte("LAYOUT=IFDS_BEFORE_DATA")); !described.Optimized {
			r.notice("%s is published as it is, but a valid catalog has only cloud-optimized GeoTIFFs; 'gdal_translate -of COG -stats' makes one", key)
		}
	}
	return err
}

var errEnough = errors.New("enough was read")

// prefix takes the start of what is written to it.
type prefix struct {
	data []byte
	size int
}

func (p *prefix) Write(more []byte) (int, error) {
	if p.data = append(p.data, more[:min(len(more), p.size-len(p.data))]...); len(p.data) == p.size {
		return 0, errEnough
	}
	return len(more), nil
}

func (r *upload) head(ctx context.Context, key string, size int) ([]byte, error) {
	start := &prefix{size: size}
	if err := r.copyAsset(ctx, start, key); err != nil && !errors.Is(err, errEnough) {
		return nil, err
	}
	return start.data, nil
}

// tileLayers reads the metadata of a PMTiles archive of version 3. It finds none in a damaged one.
func (r *upload) tileLayers(ctx context.Context, key string) (names []string, err error) {
	const headerSize, offsetAt, lengthAt, compressionAt, gzipped, furthest = 127, 24, 32, 97, 2, 64 << 20
	header, err := r.head(ctx, key, headerSize)
	if len(header) < headerSize {
		return nil, err
	}
	offset, length := binary.LittleEndian.Uint64(header[offsetAt:]), binary.LittleEndian.Uint64(header[lengthAt:])
	if max(offset, length) > furthest {
		return nil, nil
	}
	start, err := r.head(ctx, key, int(offset+length))
	var text io.Reader = bytes.NewReader(start[min(int(offset), len(start)):])
	if header[compressionAt] == gzipped {
		if unzipped, err := gzip.NewReader(text); err == nil {
			text = io.LimitReader(unzipped, furthest)
		}
	}
	var metadata struct {
		Layers []struct{ ID string } `json:"vector_layers"`
	}
	_ = json.NewDecoder(text).Decode(&metadata)
	for _, layer := range metadata.Layers {
		names = append(names, layer.ID)
	}
	return names, err
}

// addThumbnail draws one, unless the collection tracks its own, or the remote's shows the same data.
func (r *upload) addThumbnail(ctx context.Context, files []publicFile, private *stac.Object) error {
	if slices.ContainsFunc(stac.Assets(private), func(a stac.Listed) bool {
		_, published := r.entry.Assets[a.Path]
		return published && slices.Contains(a.Roles, "thumbnail")
	}) {
		return nil
	}
	hash := sha256.New()
	for i, f := range r.files[:len(files)] {
		if files[i].rows || worktree.IsRaster(f.Name) {
			fmt.Fprintln(hash, f.SHA256)
		}
	}
	madeFrom := hex.EncodeToString(hash.Sum(nil)[:16])
	out := r.madeBefore(path.Base(r.ID)+stac.PortolanThumbnail, madeFrom)
	if !r.target.Has(out) {
		picture, err := r.draw(ctx, files)
		if picture == nil {
			return err
		}
		out = fileOf(out.Name, picture)
	}
	r.addMade(out, stac.PublicAsset{MadeFrom: madeFrom, Role: "thumbnail", Title: "Map of the data"})
	return nil
}

// draw shows the rows in their own CRS or, without any, the rasters' outlines. It returns nil if there is nothing of the kind.
func (r *upload) draw(ctx context.Context, files []publicFile) ([]byte, error) {
	var crs *geo.CRS
	each := func(visit func(wkb []byte)) error {
		for _, file := range files {
			if file.rows && r.View.Table == nil { // on the file backend, assets may have different columns
				if err := r.eachGeometry(ctx, file.keys[0], &crs, visit); err != nil {
					return err
				}
			} else if file.rows {
				return r.eachGeometry(ctx, "", &crs, visit)
			}
		}
		return nil
	}
	box := geo.EmptyBox()
	var err error
	if primary := r.View.Geo.PrimaryColumn(); primary != nil && primary.Box != nil && r.View.Table != nil && !r.View.Foreign {
		box, crs = *primary.Box, &primary.CRS
	} else {
		err = each(func(wkb []byte) {
			if one, err := geo.Bounds(wkb, false); err == nil {
				box = box.Union(one)
			}
		})
	}
	if err != nil {
		return nil, err
	}
	if crs == nil {
		return r.drawOutlines(), nil
	}
	m := thumbnail.New(box, crs.IsGeographic())
	if err := each(m.Add); err != nil {
		return nil, err
	}
	return m.JPEG(), nil
}

// eachGeometry visits the primary geometries, if they are in the first CRS that it meets.
func (r *upload) eachGeometry(ctx context.Context, key string, crs **geo.CRS, visit func(wkb []byte)) error {
	all, err := r.View.Select(ctx, collection.Query{Asset: key})
	if err != nil {
		return err
	}
	primary := all.Geo().PrimaryColumn()
	if all.Close(); primary == nil || *crs != nil && !(*crs).Equal(primary.CRS) {
		return nil
	}
	*crs = &primary.CRS
	geometries, err := r.View.Select(ctx, collection.Query{Asset: key, Columns: []string{primary.Name}, Progress: r.Tree.Progress})
	if err != nil {
		return err
	}
	defer geometries.Close()
	return geometries.Read(ctx, func(batch arrow.RecordBatch) error {
		values := batch.Column(0).(*array.Binary)
		for row := range values.Len() {
			if values.IsValid(row) {
				visit(values.Value(row))
			}
		}
		return nil
	})
}

func (r *upload) drawOutlines() []byte {
	all, boxes := geo.EmptyBox(), []geo.Box{}
	for _, asset := range r.facts.Assets {
		if b := asset.LonLat; b != nil {
			boxes = append(boxes, geo.Box{XMin: b[0], YMin: b[1], XMax: b[2], YMax: b[3]})
			all = all.Union(boxes[len(boxes)-1])
		}
	}
	if !slices.ContainsFunc(r.files, func(f remote.File) bool { return worktree.IsRaster(f.Name) || stac.FormatOf(f.Name).Role == "visual" }) {
		return nil
	}
	m := thumbnail.New(all, true)
	for _, b := range boxes {
		m.AddBox(b)
	}
	return m.JPEG()
}
