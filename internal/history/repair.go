package history

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"os"
	"slices"

	"github.com/apache/iceberg-go/table"

	"github.com/firn/firn/internal/format"
	"github.com/firn/firn/internal/iceberg/storage"
)

// Repaired says what [Tables.Repair] did for a collection.
type Repaired struct {
	Collection string `json:"collection"`
	// Records lists the versions whose records were written again.
	Records []string `json:"records"`
	// Copies lists the assets without rows whose stored copies were put back, and Lost those that no file was found for.
	Copies []AssetVersion `json:"copies"`
	Lost   []AssetVersion `json:"lost"`
	// Notices say what a rebuilt record lacks.
	Notices []string `json:"-"`
}

// AssetVersion names an asset, and the newest version that has it with that content.
type AssetVersion struct {
	Asset   string `json:"asset"`
	Version string `json:"version"`
}

// Repair rewrites the files that are missing from the table's _firn folder. It rebuilds records from the table, and restores
// asset copies from local files with the same checksum. It commits nothing, so it can be interrupted and run again.
func (b *Tables) Repair(ctx context.Context, id string, localFiles iter.Seq[string]) (repaired *Repaired, err error) {
	err = b.withTable(ctx, id, func(tbl *table.Table) error {
		store, err := storage.OfTable(ctx, tbl)
		if err != nil {
			return err
		}
		r := &repair{Repaired: Repaired{Collection: id}, table: tbl, store: store, copies: b.Copies, records: map[int64]*Record{}}
		repaired = &r.Repaired
		if err := r.repairRecords(ctx); err != nil {
			return err
		}
		return r.repairCopies(ctx, localFiles)
	})
	return repaired, err
}

type repair struct {
	Repaired
	table   *table.Table
	store   storage.Store
	copies  Copies
	records map[int64]*Record // by snapshot id
}

func (r *repair) repairRecords(ctx context.Context) error {
	meta := r.table.Metadata()
	var lost []*table.Snapshot
	for _, version := range versionSnapshots(meta) {
		record, err := readRecordFile(ctx, r.store, meta, version)
		if isLost(err) {
			lost = append(lost, version)
			record, err = readRecord(ctx, r.store, meta, version)
		}
		if err == nil {
			r.records[version.SnapshotID] = record
		} else if !isLost(err) {
			return err
		}
	}
	for _, version := range lost {
		if r.records[version.SnapshotID] == nil {
			record, err := r.rebuild(ctx, version)
			if err != nil {
				return fmt.Errorf("rebuild the record of version %s: %w", NumberOf(version), err)
			}
			r.records[version.SnapshotID] = record
		}
		location := locationOf(meta, summaryOf(version)[recordKey])
		if _, inside := storage.Within(storage.Join(meta.Location(), ownFolder), location); !inside {
			return fmt.Errorf("the summary of version %s is damaged: %s is no place for a record", NumberOf(version), location)
		}
		if err := storage.WriteFile(ctx, r.store, location, zipJSON(r.records[version.SnapshotID].standalone())); err != nil {
			return err
		}
		r.Records = append(r.Records, NumberOf(version))
	}
	return nil
}

type lostCopy struct {
	AssetVersion
	asset Asset
}

func (r *repair) repairCopies(ctx context.Context, localFiles iter.Seq[string]) error {
	lost, err := r.lostCopies(ctx)
	if err != nil || len(lost) == 0 {
		return err
	}
	// try restores the lost copies that match one file or dataset. The size is ignored for a folder.
	try := func(open Opener, from string, size int64) error {
		if !format.IsFolder(from) && !slices.ContainsFunc(lost, func(c lostCopy) bool { return c.asset.Size == size }) {
			return nil
		}
		sum, err := ChecksumWith(ctx, open, from)
		lost = slices.DeleteFunc(lost, func(c lostCopy) bool {
			if err != nil || !c.asset.HasContent(sum) {
				return false
			}
			if err = r.copies.Put(ctx, r.table, c.asset, open, from); err == nil {
				r.Copies = append(r.Copies, c.AssetVersion)
			}
			return true
		})
		return err
	}
	// A rebuilt record does not know what its copies were called, and they may still be there.
	err = r.store.Walk(ctx, storage.Join(r.table.Location(), assetsFolder), func(object storage.Object) error {
		return try(func(location string) (storage.File, error) { return r.store.Open(ctx, location) }, object.Location, object.Size)
	})
	if err != nil && !errors.Is(err, errors.ErrUnsupported) {
		return err
	}
	for path := range localFiles {
		if info, err := os.Stat(path); err == nil && (info.Mode().IsRegular() || format.IsFolder(path)) {
			if err := try(OpenLocal, path, info.Size()); err != nil {
				return err
			}
		}
	}
	for _, c := range lost {
		r.Lost = append(r.Lost, c.AssetVersion)
	}
	return nil
}

func (r *repair) lostCopies(ctx context.Context) (lost []lostCopy, err error) {
	seen := map[string]bool{}
	for _, version := range slices.Backward(versionSnapshots(r.table.Metadata())) {
		assets := r.records[version.SnapshotID].Assets
		for _, key := range slices.Sorted(maps.Keys(assets)) {
			asset := assets[key]
			if seen[asset.Stored] {
				continue
			}
			seen[asset.Stored] = true
			if isLost, err := r.copies.IsLost(ctx, r.table, asset, true); err != nil {
				return nil, err
			} else if isLost {
				lost = append(lost, lostCopy{AssetVersion{key, NumberOf(version)}, asset})
			}
		}
	}
	return lost, nil
}
