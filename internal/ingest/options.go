package ingest

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/firn/firn/internal/format"
	"github.com/firn/firn/internal/format/raster"
	"github.com/firn/firn/internal/format/source"
	"github.com/firn/firn/internal/geo"
	"github.com/firn/firn/internal/history"
)

// ReadOptions returns how the file is to be read.
func (f File) ReadOptions() history.ReadOptions {
	return history.ReadOptions{Layer: f.Layer, CRSOverride: f.CRS, Encoding: f.Encoding, Linearize: f.Linearize, NoRows: f.NoRows}
}

// ReadLike returns the file with the options of an asset in place of those that it leaves unset. An
// asset that is stored as bytes stays so, unless Layer or Rows asks for its rows. Of an asset in
// another format, only the CRS carries over.
func (f File) ReadLike(asset history.Asset) File {
	f.CRS = cmp.Or(f.CRS, asset.CRSOverride)
	if asset.SHA256 == "" || source.Extension(asset.Href) != source.Extension(f.Key) {
		return f
	}
	if asset.Format == "" {
		f.NoRows = f.NoRows || f.Layer == "" && !f.Rows
	} else {
		f.Rows = true
	}
	f.Layer, f.Encoding, f.Linearize = cmp.Or(f.Layer, asset.Layer), cmp.Or(f.Encoding, asset.Encoding), f.Linearize || asset.Linearize
	return f
}

// hasRows reports whether the file is to be read as rows.
func (f File) hasRows() (bool, error) {
	switch {
	case f.NoRows:
		return false, nil
	case isRemote(f.Path), (f.Rows || f.Layer != "") && format.IsWorkbook(f.Path):
		return true, nil
	}
	return format.HasRows(f.Path)
}

// Matches reports whether publishing the file would give the asset again. It hashes the file
// only when its size leaves that open.
func (in *Input) Matches(asset history.Asset) (bool, error) {
	if in.size != asset.Size {
		return false, nil
	}
	file := in.ReadLike(asset)
	if asset.Format != "" && file.ReadOptions() != asset.ReadOptions {
		return false, nil
	} else if asset.Format == "" {
		if hasRows, err := file.hasRows(); hasRows || err != nil {
			return false, err
		}
	}
	sum, err := in.checksum()
	return asset.HasContent(sum), err
}

// Open reads the schema of a file that has rows, with the options that the asset which it replaces remembers.
func (in *Input) Open(ctx context.Context, earlier history.Asset) error {
	if in.opened {
		return nil
	}
	file := in.ReadLike(earlier)
	hasRows, err := file.hasRows()
	if err != nil {
		return err
	}
	if in.opened = true; !hasRows {
		in.NoRows = in.NoRows || earlier.NoRows && file.NoRows
		return in.openBytes()
	}
	if err := in.checkAttributesKept(earlier); err != nil {
		return err
	}
	remembered := in.CRS == "" && file.CRS != ""
	in.File = file
	options := in.ReadOptions().SourceOptions()
	options.SampleTypes = in.sampleTypes && !earlier.Dialect.HasWidened()
	options.OpenFile = func(path string) (source.File, error) { return in.openFile(path) }
	in.Source, err = format.Open(ctx, in.Path, options)
	if err != nil || !remembered || in.Source.Geo == nil {
		return err
	}
	return in.checkRememberedCRS(earlier)
}

// checkAttributesKept refuses a Shapefile that has lost its .dbf, which is far more often a slip in copying than meant.
func (in *Input) checkAttributesKept(earlier history.Asset) error {
	isTable := func(part string) bool { return source.Extension(part) == ".dbf" }
	if earlier.Sidecars[".dbf"] == "" || source.Extension(in.Path) != ".shp" || slices.ContainsFunc(format.Parts(in.Path), isTable) {
		return nil
	}
	return fmt.Errorf("%s has lost its .dbf, and with it every attribute; put that back, or take the file out with 'firn rm --keep' and add it anew", in.Path)
}

func (in *Input) openBytes() error {
	if in.Info.IsDir() {
		return fmt.Errorf("%s is a folder; to keep it as bytes, add each of its files", in.Path)
	}
	image, err := raster.Read(in.Path)
	if image != nil {
		in.raster = &geo.Column{CRS: image.CRS, Box: &image.Box}
	}
	return err
}

// checkRememberedCRS refuses a file that declares another CRS than it did when the override was
// given, since the edit may have been to reproject it. One that now declares the override needs none.
func (in *Input) checkRememberedCRS(earlier history.Asset) error {
	declared := in.Source.DeclaredCRS
	if sameCRS(declared, cmp.Or(earlier.DeclaredCRS, source.NoCRS)) { // record format 1 did not say
		return nil
	}
	if sum, err := in.checksum(); err != nil || earlier.HasContent(sum) {
		return err
	}
	given := in.Source.Geo.PrimaryColumn().CRS
	crs, err := geo.ParseCRS(declared)
	switch {
	case declared == source.NoCRS:
		declared = "no CRS"
	case err != nil:
		declared = "an unknown CRS"
	case crs.Equal(given):
		in.CRS, in.Source.DeclaredCRS = "", ""
		return nil
	default:
		declared = crs.String()
	}
	return fmt.Errorf("%w: %s was added as %s, but it has changed and now declares %s. Say which is right with 'firn add --crs'",
		history.ErrIncompatible, in.Key, given, declared)
}

func sameCRS(a, b string) bool {
	if a == b {
		return true
	}
	first, errFirst := geo.ParseCRS(a)
	second, errSecond := geo.ParseCRS(b)
	return errFirst == nil && errSecond == nil && first.Equal(second)
}
