package history

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"strings"

	"github.com/apache/iceberg-go/table"

	"github.com/firn/firn/internal/iceberg/storage"
)

// assetStoreSetting is the catalog's setting for a folder, outside every table, that holds the
// copies of assets without rows. Only their names go into records, so the folder can be moved.
const assetStoreSetting = "asset-store"

const assetStoreAdvice = "set " + assetStoreSetting + " among the catalog's settings, as PYICEBERG_CATALOG__PORTOLAKE__ASSET_STORE=s3://bucket/assets does"

// Copies finds the stored copies of assets without rows. It holds the catalog's settings.
type Copies map[string]string

// HasStore reports whether new copies go to the asset store, and not into their tables' folders.
func (c Copies) HasStore() bool { return c[assetStoreSetting] != "" }

// CheckSafe refuses a file whose copy the catalog would delete.
func (c Copies) CheckSafe(key string, catalogDeletes bool) error {
	if !catalogDeletes || c.HasStore() {
		return nil
	}
	return fmt.Errorf("%w: Firn must keep a copy of %s, and this catalog deletes such copies from a table's folder. Leave it out, or name a folder of your own for them: %s",
		ErrUnsupported, key, assetStoreAdvice)
}

// CopyExtension is the extension for the copy of an asset, made safe for any store.
func CopyExtension(key string) string {
	if extension := Slug(path.Ext(key)); extension != "" && len(extension) < 16 {
		return "." + extension
	}
	return ""
}

// locate returns where an asset's copy belongs.
func (c Copies) locate(ctx context.Context, tbl *table.Table, asset Asset) (storage.Store, string, error) {
	if !fs.ValidPath(asset.Stored) {
		return nil, "", fmt.Errorf("the record of %s is damaged: %q is not the name of a copy", asset.Href, asset.Stored)
	}
	if !asset.InAssetStore {
		store, err := storage.OfTable(ctx, tbl)
		return store, storage.Join(tbl.Location(), asset.Stored), err
	}
	folder := c[assetStoreSetting]
	local, isLocal := storage.LocalPath(folder)
	switch {
	case folder == "":
		return nil, "", fmt.Errorf("%s is kept in an asset store; %s", asset.Href, assetStoreAdvice)
	case isLocal && !filepath.IsAbs(local), storage.MaskURI(folder) != folder:
		return nil, "", fmt.Errorf("%s is %s; make it an absolute path, or a location without credentials", assetStoreSetting, storage.MaskURI(folder))
	}
	location := storage.Join(folder, asset.Stored)
	if _, inside := storage.Within(tbl.Location(), location); inside {
		return nil, "", fmt.Errorf("%s is %s, which is inside the table's own folder; name one outside it", assetStoreSetting, folder)
	}
	store, err := storage.Open(ctx, c, folder)
	return store, location, err
}

// IsLost reports whether an asset had a copy, and that is missing or has the wrong size. With deep
// it also checks the content.
func (c Copies) IsLost(ctx context.Context, tbl *table.Table, asset Asset, deep bool) (bool, error) {
	var read func(storage.File) error
	if deep {
		read = asset.stored().checkBytes
	}
	if asset.Stored == "" {
		return false, nil
	}
	store, location, err := c.locate(ctx, tbl, asset)
	if err == nil {
		err = checkFile(ctx, store, location, asset.stored().Size, read)
	}
	if _, wrongSize := errors.AsType[sizeError](err); wrongSize || errors.Is(err, fs.ErrNotExist) || errors.Is(err, errOtherContent) {
		return true, nil
	}
	return false, err
}

// errOtherContent means that a file is not the one that an asset recorded.
var errOtherContent = errors.New("its checksum is not the recorded one")

// Put writes an asset's copy from a file. It writes nothing unless the file has the asset's checksum.
func (c Copies) Put(ctx context.Context, tbl *table.Table, asset Asset, open Opener, from string) error {
	store, location, err := c.locate(ctx, tbl, asset)
	if err != nil {
		return err
	}
	if !asset.InAssetStore && !strings.HasPrefix(asset.Stored, assetsFolder+"/") {
		return fmt.Errorf("the record of %s is damaged: %s is no place for a copy", asset.Href, location)
	}
	w, err := store.Create(ctx, location)
	if err != nil {
		return err
	}
	defer w.Abort()
	var sum Checksum
	if asset.Bundle != nil {
		sum, err = WriteBundle(ctx, w, from)
	} else {
		sum, err = CopyFile(ctx, w, open, from)
	}
	if err != nil {
		return err
	}
	if sum.SHA256 != asset.stored().SHA256 {
		return fmt.Errorf("%s changed while it was being read: %w", from, errOtherContent)
	}
	return w.Close()
}
