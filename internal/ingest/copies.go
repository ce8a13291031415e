package ingest

import (
	"context"
	"io"
	"path"

	"github.com/firn/firn/internal/format"
	"github.com/firn/firn/internal/history"
	"github.com/firn/firn/internal/iceberg/lake"
	"github.com/firn/firn/internal/iceberg/storage"
)

// storedCopy says where the bytes of an asset without rows were put.
type storedCopy struct {
	name         string
	inAssetStore bool
	bundle       *history.Checksum
}

// checkCopies refuses the open files that need a copy if there is no safe place for one.
func (p *publishing) checkCopies(inputs []*Input) error {
	for _, in := range inputs {
		if in.needsCopy() && !p.staged {
			if err := p.backend.Copies.CheckSafe(in.Key, lake.Limits(p.backend.Catalog).NoDelete); err != nil {
				return err
			}
		}
	}
	return nil
}

// keepCopy stores the bytes of a file. In the asset store a copy is named after its checksum, so another version may
// share it, and a failed run must not delete it.
func (p *publishing) keepCopy(ctx context.Context, txn *lake.Txn, in *Input) (storedCopy, error) {
	sum, err := in.checksum()
	if err != nil {
		return storedCopy{}, err
	}
	asset := history.Asset{Checksum: sum, Href: in.Href(p.id), InAssetStore: p.backend.Copies.HasStore()}
	extension := history.CopyExtension(in.Key)
	if in.Source != nil && len(format.Parts(in.Path)) > 0 {
		if sum, err = history.WriteBundle(ctx, io.Discard, in.Path); err != nil {
			return storedCopy{}, err
		}
		asset.Bundle, extension = &sum, ".tar"
	}
	if asset.InAssetStore {
		asset.Stored = path.Join(p.id, sum.SHA256+extension)
	} else {
		asset.Stored = history.OwnName(p.run.Tag, "assets", extension)
		p.run.Note(storage.Join(txn.Metadata().Location(), asset.Stored))
	}
	return storedCopy{asset.Stored, asset.InAssetStore, asset.Bundle}, p.backend.Copies.Put(ctx, txn.Table(), asset, in.openFile, in.Path)
}

// putBackCopies stores again the unchanged files whose copies are lost.
func (p *publishing) putBackCopies(ctx context.Context, txn *lake.Txn, current *history.Record, result *Published) error {
	for _, key := range result.Skipped {
		asset, in := current.Assets[key], p.inputs[key]
		lost, err := p.backend.Copies.IsLost(ctx, txn.Table(), asset, false)
		if lost && !p.DryRun {
			if err := p.changeCheck.wait(); err != nil {
				return err
			}
			err = p.backend.Copies.Put(ctx, txn.Table(), asset, in.openFile, in.Path)
			result.Notices = append(result.Notices, key+": its stored copy was lost, and has been put back")
		}
		if err != nil {
			return err
		}
	}
	return nil
}
