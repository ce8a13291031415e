package ingest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/firn/firn/change"
	"github.com/firn/firn/internal/history"
	"github.com/firn/firn/internal/iceberg/lake"
	"github.com/firn/firn/internal/layout"
)

// publishing is one call of Publish, across its attempts.
type publishing struct {
	Publication
	backend *Writer
	id      string
	run     *history.Run
	inputs  map[string]*Input
	// written is kept from one attempt to the next, which reuses it if it still fits.
	written *written
	// staged means that other processes wrote the files, so that they cannot be written again.
	staged bool
	// changeCheck, if set, lets large files be read before they are known to have changed.
	changeCheck *changeCheck
	// uncommitted leaves the commit to the caller.
	uncommitted bool
}

func (b *Writer) newPublishing(id string, p Publication) *publishing {
	return &publishing{Publication: p, backend: b, id: id, run: history.NewRun(), inputs: map[string]*Input{}}
}

// Publish reads every file to its end before it writes anything, and recomputes the version from
// the table's new state whenever another writer gets in first.
func (b *Writer) Publish(ctx context.Context, id string, p Publication) (*Published, error) {
	if err := CheckKeys(p.Files); err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(ctx) // ends the hashing of files that a failure made pointless
	defer stop()
	found := make([]*Input, len(p.Files))
	for i, file := range p.Files {
		var err error
		if found[i], err = NewInput(ctx, file, b.opts.StoreProperties); err != nil {
			return nil, err
		}
	}
	return b.publishOptimistically(ctx, id, p, found)
}

func (p *publishing) publish(ctx context.Context) (published *Published, err error) {
	isNew := false
	err = lake.Retry(ctx, func() error {
		if p.written == nil {
			p.run.Discard(ctx)
		}
		txn, err := p.backend.Begin(ctx, p.id)
		if err != nil {
			return err
		}
		defer txn.Abort(ctx)
		read := txn.Table()
		isNew = txn.IsNew()
		if published, err = p.attempt(ctx, txn); txn.InDoubt() {
			p.run.Files = nil // the table may hold them; if not, prune clears them
		}
		switch {
		case !errors.Is(err, errMisfit):
			return lake.Overtaken(ctx, p.backend.Catalog, read, err)
		case p.staged:
			return fmt.Errorf("%w: %w since it was made; plan and stage again", ErrStalePlan, err)
		}
		p.written = nil
		return fmt.Errorf("%w: %w", lake.ErrConflict, err)
	})
	if err != nil || !published.Created {
		p.run.Discard(ctx)
	}
	if p.run.Finish(); err == nil {
		if published.View != nil {
			published.View.Copies = p.backend.Copies
		}
		published.Checksums, err = p.checksums()
		return published, err
	}
	if isNew {
		p.run.RemoveEmptyFolders()
	}
	return nil, err
}

func (p *publishing) attempt(ctx context.Context, txn *lake.Txn) (*Published, error) {
	h, err := history.ReadHead(ctx, txn)
	if err != nil {
		return nil, err
	}
	err = p.CheckBase(h.Record.Assets, func(file File) (string, error) {
		in, err := p.input(ctx, file)
		if err != nil {
			return "", err
		}
		sum, err := in.checksum()
		return sum.Digest(), err
	})
	if err != nil {
		return nil, err
	}
	if p.Version != "" && txn.Branch() != "" {
		return nil, fmt.Errorf("giving a version a number %w; on the branch %s, 'firn add' records changes", history.ErrOnlyOnMain, txn.Branch())
	} else if p.Version != "" {
		if err := history.CheckNumber(p.Version, history.HighestUsed(txn.Base())); err != nil {
			return nil, err
		}
	}
	result := &Published{Report: Report{Previous: history.NumberOf(h.Version)}}
	changed, renamed, err := p.selectChanges(ctx, h.Record, result)
	if err != nil {
		return nil, err
	}
	edited, err := h.OutsideEditsSince(ctx, p.BaseSequence)
	if err != nil {
		return nil, err
	}
	for _, in := range changed {
		if edited[in.earlier.ID] {
			return nil, fmt.Errorf("%s %w", in.Key, ErrChangedElsewhere)
		}
	}
	if err := p.putBackCopies(ctx, txn, h.Record, result); err != nil {
		return nil, err
	}
	refollows, err := p.changesUpstreams(h.Record.Assets)
	if err != nil {
		return nil, err
	}
	carriesHistory := h.Version == nil && len(p.Earlier) > 0 // also that of a collection with no assets left
	// wanted is whether there is a version to make even if no file's content has changed.
	wanted := refollows || p.Merges != 0 || len(renamed)+len(result.Removed) > 0 || p.isPulled() || p.Version != "" && (h.Drifted() || carriesHistory) || p.changesKey(txn.Base().CurrentSchema())
	if len(changed) == 0 && !wanted {
		return p.nothingNew(ctx, h, result)
	}

	files := newExisting(txn, h.Record.AssetField())
	defer files.close()
	e, changed, err := p.evolve(ctx, h, files, changed, renamed, result)
	if err != nil {
		return nil, err
	}
	rows, err := p.newWriting(e, files)
	if err != nil {
		return nil, err
	}
	defer rows.close()
	if err := cmp.Or(rows.read(ctx, changed), p.changeCheck.wait()); err != nil {
		return nil, err
	}
	if !p.Force && !p.isPulled() && !h.Record.FromPortolan {
		result.Origins = map[string]history.Origin{}
		for _, in := range rows.w.onlyResaved(e, h.Record, txn.Base().CurrentSchema()) {
			result.Origins[in.Key] = history.Origin{Names: e.record.Assets[in.Key].Names, Fills: in.Origin.Fills}
			e.record.Assets[in.Key], result.Skipped = in.earlier, append(result.Skipped, in.Key)
			changed = slices.DeleteFunc(changed, func(other *Input) bool { return other == in })
			if in.earlier.Stored != "" && !in.earlier.InParent(p.id, in.Key) {
				e.notice("%s: its rows are unchanged, so its stored copy lacks any other edits, such as to styles; 'firn add --force' stores the file as it is now", in.Key)
			}
		}
	}
	if len(changed) == 0 && !wanted {
		result.Notices = append(result.Notices, e.Notices...)
		return p.nothingNew(ctx, h, result)
	}
	if err := rows.check(ctx); err != nil {
		return nil, err
	}
	snapshot, err := rows.write(ctx, changed)
	if err != nil {
		return nil, err
	}

	if p.setUpstreams(e.record); h.Version != nil {
		result.Differences = slices.Concat(history.OutsideDifferences(txn.Base(), h), e.differencesFrom(h.Record), history.GeometryDifferences(h.Record, e.record, e.userSchema()))
	}
	result.Notices = slices.Concat(result.Notices, p.notices(e), e.Notices, rows.w.notices, lake.SchemaNotices(p.backend.Catalog, e.userSchema()))
	result.Rows = rows.w.counts(e, h.Record, changed)
	var keys []string
	for _, in := range slices.Concat(changed, renamed) {
		keys = append(keys, in.Key)
	}
	return p.makeVersion(ctx, h, e.record, keys, snapshot, result)
}

// makeVersion numbers and commits the version that changes the assets with some keys, and completes the result.
func (p *publishing) makeVersion(ctx context.Context, h *history.Head, next *history.Record, keys []string, files lake.SnapshotChange, result *Published) (_ *Published, err error) {
	txn := h.Txn
	history.NameAssets(next.Assets, h.Record.Assets, p.Names)
	version := history.Version{Number: p.Version, Created: p.Time(), Message: p.Message, Author: p.Author, AssetCount: len(next.Assets), Changes: keys, Rows: new(result.Rows), Merges: p.Merges}
	version.Breaking = p.Breaking || !p.IsCopy() && slices.ContainsFunc(result.Differences, func(d history.Difference) bool { return d.Breaking })
	if version.Number == "" {
		version.Number = history.NextVersion(txn, version.Breaking)
	}
	if !p.DryRun {
		if version, err = p.commit(ctx, h, next, version, files); err != nil {
			return nil, err
		}
	}
	result.Created, result.View = true, next.ToView(p.id, txn.Metadata().CurrentSchema())
	if result.View.Version = version; !p.DryRun {
		result.View.Table, result.View.Snapshot = txn.Table(), txn.Metadata().SnapshotByID(version.SnapshotID)
	}
	return result, nil
}

// nothingNew completes the result of a publication that makes no version.
func (p *publishing) nothingNew(ctx context.Context, h *history.Head, result *Published) (_ *Published, err error) {
	if h.Version != nil {
		result.View, err = history.CurrentView(ctx, p.id, h.Txn.Table(), h.Version, h.Record)
	}
	return result, err
}

// evolve starts the next record, opens the changed files, and fits the table's columns to them. It
// returns all the files that must be read.
func (p *publishing) evolve(ctx context.Context, h *history.Head, files *existing, changed, renamed []*Input, result *Published) (_ *evolution, _ []*Input, err error) {
	next := h.Record.Clone()
	for _, id := range vacate(next, p.id, changed, renamed, result.Removed) {
		files.leaving[id] = true
	}
	if h.Record.FromPortolan {
		if changed, err = p.addRebuild(ctx, next, changed, result); err == nil {
			err = files.setAll(ctx, dropped)
		}
	}
	for _, in := range changed {
		if err == nil && next.Foreign && !p.Force && in.earlier.Rows > 0 {
			err = files.checkReplaceable(ctx, in)
		}
	}
	if err != nil {
		return nil, nil, err
	}
	outside, err := next.OutsideFields(ctx, h.Txn.Table())
	if err != nil {
		return nil, nil, err
	}
	if err := EachInput(changed, func(_ int, in *Input) error { return p.open(ctx, in, in.earlier) }); err != nil {
		return nil, nil, err
	}
	if err := p.checkCopies(changed); err != nil {
		return nil, nil, err
	}
	e, err := Evolve(p.id, change.ShapeOf(h.Txn.Base()), h.Txn.Base().Schemas(), next, outside, changed, p.Publication)
	return e, changed, err
}

func (p *publishing) input(ctx context.Context, file File) (*Input, error) {
	if in := p.inputs[file.Key]; in != nil {
		return in, nil
	}
	in, err := NewInput(ctx, file, p.backend.opts.StoreProperties)
	if err == nil {
		p.inputs[file.Key] = in
	}
	return in, err
}

// open gives a copy no override of its earlier state's CRS, since it has its own CRS.
func (p *publishing) open(ctx context.Context, in *Input, earlier history.Asset) error {
	if in.Converted {
		earlier = history.Asset{}
	} else if p.isPulled() {
		if same, _ := in.Matches(earlier); !same {
			earlier.CRSOverride = ""
		}
	}
	return in.Open(ctx, earlier)
}

func (p *publishing) notices(e *evolution) (notices []string) {
	for _, b := range e.Bindings {
		for _, notice := range b.Source.Notices {
			notices = append(notices, b.Key+": "+notice)
		}
	}
	if len(e.Bindings) > 0 && len(e.record.Geometry) > 0 && !layout.CanLocate(e.record.Geometry[0].CRS) {
		notices = append(notices, fmt.Sprintf("Firn cannot turn this CRS (%s) into longitude and latitude. The rows are stored, sorted and "+
			"exported as they are, but have no geohash and cannot be found with --bbox", e.record.Geometry[0].CRS))
	}
	return notices
}

func (p *publishing) commit(ctx context.Context, h *history.Head, next *history.Record, version history.Version, files lake.SnapshotChange) (history.Version, error) {
	props := p.backend.TableProperties(p.id)
	maps.DeleteFunc(props, func(key, _ string) bool { _, set := h.Txn.Base().Properties()[key]; return set })
	if h.Version == nil && len(p.Earlier) > 0 {
		props[history.EarlierProperty] = history.EarlierHistory(p.Earlier)
	}
	if err := errors.Join(h.Txn.SetProperties(props), p.run.CheckAge()); err != nil {
		return version, err
	}
	if p.IsCopy() {
		files.Summary = map[string]string{history.CreatedKey: version.Created.Format(time.RFC3339Nano)}
	} else if !p.MergedRemote.IsZero() {
		files.Summary = map[string]string{history.MergedRemoteKey: p.MergedRemote.UTC().Format(time.RFC3339Nano)}
	}
	version, err := history.StageVersion(ctx, h.Txn, next, version, files)
	if err != nil || p.uncommitted {
		return version, err
	}
	return version, lake.Commit(ctx, h.Txn)
}
