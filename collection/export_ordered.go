package collection

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"path"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/firn/firn/internal/layout"
)

// runOrdered sorts again, because a table is in order only within each file, and working files not at all.
func (s *Selection) runOrdered(ctx context.Context, w *parquetWriter, memory int64) (int64, error) {
	sorter, err := layout.NewSorter(w.schema(), w.geo, memory/3)
	if err != nil {
		return 0, err
	}
	defer sorter.Close()
	rows, err := s.run(ctx, w.fields, batchSink(func(batch arrow.RecordBatch) error {
		batch, err := w.asWritten(batch)
		if err != nil {
			return err
		}
		return sorter.Add(ctx, "", batch)
	}))
	if err != nil {
		return 0, err
	}
	return rows, sorter.Groups(ctx, "", w.file.Append)
}

// Fingerprint returns a text that is the same in two versions only if an export of the asset, or
// for "" of all rows, holds the same. It reads no rows.
func (v *View) Fingerprint(ctx context.Context, key string) (string, error) {
	hash, asset := sha256.New(), v.Assets[key]
	fmt.Fprintln(hash, asset.Digest(), asset.Layer, asset.CRSOverride)
	if v.Table != nil {
		rows := v
		if key != "" {
			rows = v.narrowedTo(key)
		}
		if _, err := v.listing.scan(ctx, v); err != nil {
			return "", err
		}
		var files []string
		for _, entry := range slices.Concat(v.listing.data, v.listing.deletes) {
			file := entry.DataFile()
			lower, upper := file.LowerBoundValues()[v.derived.Asset], file.UpperBoundValues()[v.derived.Asset]
			if key == "" || upper == nil || string(lower) <= key && key <= string(upper) {
				files = append(files, path.Base(file.FilePath())) // a project that moved has the same rows
			}
		}
		slices.Sort(files)
		fmt.Fprintln(hash, rows.arrowSchema(), jsonText(rows.Geo), files)
	}
	return hex.EncodeToString(hash.Sum(nil)[:16]), nil
}
