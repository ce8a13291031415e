package collection

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/firn/firn/change"
	"github.com/firn/firn/internal/geo"
	"github.com/firn/firn/internal/iceberg/lake"
	"github.com/firn/firn/internal/layout"
)

// head is a collection as one attempt to change it found it.
type head struct {
	txn *lake.Txn
	// version is the snapshot of the current version, and nil before the first.
	version *table.Snapshot
	record  *record
}

// drifted reports whether another engine has committed since the current version.
func (h *head) drifted() bool {
	current := h.txn.Base().CurrentSnapshot()
	return current != nil && (h.version == nil || h.version.SnapshotID != current.SnapshotID)
}

// readHead finds the current version of the table that a transaction is on.
func readHead(ctx context.Context, txn *lake.Txn) (*head, error) {
	meta := txn.Base()
	h := &head{txn: txn, version: currentVersion(meta), record: &record{}}
	if h.version != nil {
		store, err := txn.Store(ctx)
		if err != nil {
			return nil, err
		}
		if h.record, err = readRecord(ctx, store, meta, h.version); err != nil {
			return nil, err
		}
	} else if field, ok := meta.CurrentSchema().FindFieldByName(assetColumn); ok {
		h.record.Derived.Asset = field.ID
	}
	h.record.catchUp(meta, h.version)
	return h, nil
}

// begin starts a transaction on a collection's table, which it stages if there is none. A new
// table starts with one column, so that no catalog can renumber the others.
func (b *Iceberg) begin(ctx context.Context, id string) (*lake.Txn, error) {
	if err := CheckID(id); err != nil {
		return nil, err
	}
	tbl, err := b.load(ctx, id)
	if err == nil {
		return lake.On(b.cat, tbl), nil
	}
	if _, collides := errors.AsType[*collisionError](err); collides || !errors.Is(err, ErrNoCollection) {
		return nil, err
	}
	return lake.Create(ctx, b.cat, b.identifier(id), lake.Definition{
		Schema:     iceberg.NewSchema(0, iceberg.NestedField{ID: 1, Name: assetColumn, Type: iceberg.PrimitiveTypes.String}),
		Properties: b.tableProperties(id),
	})
}

func (b *Iceberg) tableProperties(id string) map[string]string {
	props := lake.MetadataCleanup(b.cat, 3)
	props[idProperty] = id
	return props
}

// overtaken turns a missing file into a conflict if the table has moved on since it was read:
// a prune may then have deleted the file.
func (b *Iceberg) overtaken(ctx context.Context, read *table.Table, err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		if now, loadErr := lake.Load(ctx, b.cat, read.Identifier()); loadErr == nil && now.MetadataLocation() != read.MetadataLocation() {
			return fmt.Errorf("%w: %w", lake.ErrConflict, err)
		}
	}
	return err
}

// publishing is one call of Publish, across its attempts.
type publishing struct {
	Publication
	backend *Iceberg
	id      string
	run     *run
	inputs  map[string]*input
	// written is kept from one attempt to the next, which reuses it if it still fits.
	written *written
	// staged means that other processes wrote the files, so that they cannot be written again.
	staged bool
}

func (b *Iceberg) newPublishing(id string, p Publication) *publishing {
	return &publishing{Publication: p, backend: b, id: id, run: newRun(), inputs: map[string]*input{}}
}

// Publish reads every file to its end before it writes anything, and recomputes the version from
// the table's new state whenever another writer gets in first.
func (b *Iceberg) Publish(ctx context.Context, id string, p Publication) (*Published, error) {
	if err := checkKeys(p.Files); err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(ctx) // ends the hashing of files that a failure made pointless
	defer stop()
	pub := b.newPublishing(id, p)
	defer func() { closeInputs(slices.Collect(maps.Values(pub.inputs))) }()
	return pub.publish(ctx)
}

func (p *publishing) publish(ctx context.Context) (published *Published, err error) {
	isNew := false
	err = lake.Retry(ctx, func() error {
		if p.written == nil {
			p.run.discard(ctx)
		}
		txn, err := p.backend.begin(ctx, p.id)
		if err != nil {
			return err
		}
		defer txn.Abort(ctx)
		read := txn.Table()
		isNew = txn.IsNew()
		if published, err = p.attempt(ctx, txn); txn.InDoubt() {
			p.run.files = nil // the table may hold them; if not, prune clears them
		}
		switch {
		case !errors.Is(err, errMisfit):
			return p.backend.overtaken(ctx, read, err)
		case p.staged:
			return fmt.Errorf("%w: %w since it was made; plan and stage again", ErrStalePlan, err)
		}
		p.written = nil
		return fmt.Errorf("%w: %w", lake.ErrConflict, err)
	})
	if err != nil || !published.Created {
		p.run.discard(ctx)
	}
	if p.run.finish(); err == nil {
		return published, nil
	}
	if isNew {
		p.run.removeEmptyFolders()
	}
	return nil, err
}

func (p *publishing) attempt(ctx context.Context, txn *lake.Txn) (*Published, error) {
	h, err := readHead(ctx, txn)
	if err != nil {
		return nil, err
	}
	if p.Guard != nil {
		if err := p.Guard(h.record.Assets); err != nil {
			return nil, err
		}
	}
	highest := highestUsed(txn.Base())
	if p.Version != "" {
		if err := checkNumber(p.Version, highest); err != nil {
			return nil, err
		}
	}
	result := &Published{Previous: numberOf(h.version)}
	changed, err := p.selectChanges(ctx, h.record, result)
	if err != nil {
		return nil, err
	}
	carriesHistory := h.version == nil && len(p.Earlier) > 0 // also that of a collection with no assets left
	if len(changed)+len(result.Removed) == 0 && !p.isCopy() && (p.Version == "" || !h.drifted() && !carriesHistory) {
		if h.version != nil {
			result.View, err = currentView(ctx, p.id, txn.Table(), h.version, h.record)
		}
		return result, err
	}

	next, files := h.record.clone(), &existing{txn: txn, assetField: h.record.assetField()}
	keys := make([]string, len(changed))
	for i, in := range changed {
		keys[i] = in.Key
	}
	for _, key := range slices.Concat(keys, result.Removed) {
		// Another engine may have brought back rows of an asset that the record no longer has.
		if next.Assets[key].Rows > 0 || next.Foreign {
			files.leaving = append(files.leaving, key)
		}
		delete(next.Assets, key)
	}
	if h.record.fromPortolan {
		if changed, err = p.addRebuild(ctx, next, changed, result); err == nil {
			err = files.dropAll(ctx)
		}
	} else if changed, files.moved, err = p.move(h.record, next, changed, result.Removed); err == nil {
		err = files.findLeaving(ctx)
	}
	if err != nil {
		return nil, err
	}
	for _, key := range keys {
		if next.Foreign && !p.Force && h.record.Assets[key].Rows > 0 {
			if err := files.checkReplaceable(key); err != nil {
				return nil, err
			}
		}
	}
	outside, err := next.outsideFields(ctx, txn.Table())
	if err != nil {
		return nil, err
	}
	if err := eachInput(changed, func(_ int, in *input) error { return p.open(ctx, in, h.record.Assets[in.Key]) }); err != nil {
		return nil, err
	}
	e, err := evolve(change.ShapeOf(txn.Base()), next, outside, changed, p.Publication)
	if err != nil {
		return nil, err
	}
	added, err := p.write(ctx, txn, e, changed, files)
	if err != nil {
		return nil, err
	}

	if h.version != nil {
		result.Differences = slices.Concat(outsideDifferences(txn.Base(), h), e.differences, geometryDifferences(h.record, next, e.userSchema()))
	}
	result.Notices = slices.Concat(result.Notices, p.notices(e), e.notices)
	version := Version{Number: p.Version, Created: p.created(), Message: p.Message, AssetCount: len(next.Assets), Changes: keys}
	version.Breaking = p.Breaking || !p.isCopy() && slices.ContainsFunc(result.Differences, func(d Difference) bool { return d.Breaking })
	if version.Number == "" {
		version.Number = nextNumber(highest, version.Breaking)
	}
	if !p.DryRun {
		if version, err = p.commit(ctx, h, next, version, lake.SnapshotChange{Add: added, Remove: files.removed()}); err != nil {
			return nil, err
		}
	}
	result.Created, result.View = true, next.view(p.id, txn.Metadata().CurrentSchema())
	if result.View.Version = version; !p.DryRun {
		result.View.Table, result.View.Snapshot = txn.Table(), txn.Metadata().SnapshotByID(version.SnapshotID)
	}
	return result, nil
}

// selectChanges returns the files that differ from their assets, and notes what is skipped and removed.
func (p *publishing) selectChanges(ctx context.Context, current *record, result *Published) ([]*input, error) {
	given := make([]*input, len(p.Files))
	for i, file := range p.Files {
		var err error
		if given[i], err = p.input(ctx, file); err != nil {
			return nil, err
		}
	}
	same := make([]bool, len(given))
	err := eachInput(given, func(i int, in *input) (err error) {
		// Adding to a table of Portolan's is how its rows get mended, so there nothing is skipped.
		if asset, known := current.Assets[in.Key]; known && !p.Force && !current.fromPortolan {
			same[i], err = in.matches(asset)
		}
		return err
	})
	var changed []*input
	for i, in := range given {
		if same[i] {
			result.Skipped = append(result.Skipped, in.Key)
		} else {
			changed = append(changed, in)
		}
	}
	for _, key := range slices.Compact(slices.Sorted(slices.Values(p.Remove))) {
		if _, known := current.Assets[key]; known && !slices.ContainsFunc(p.Files, func(f File) bool { return f.Key == key }) {
			result.Removed = append(result.Removed, key)
		}
	}
	return changed, err
}

func (p *publishing) input(ctx context.Context, file File) (*input, error) {
	if in := p.inputs[file.Key]; in != nil {
		return in, nil
	}
	in, err := newInput(ctx, file, p.backend.opts.StoreProperties)
	if err == nil {
		p.inputs[file.Key] = in
	}
	return in, err
}

// open refuses an edited file that would silently lose the CRS that it was given. Nor can that be
// kept unasked: the edit may have been to reproject it.
func (p *publishing) open(ctx context.Context, in *input, earlier Asset) error {
	if err := in.open(ctx, earlier); err != nil || in.CRS != "" || earlier.CRSOverride == "" || p.isCopy() || in.source == nil || in.source.Geo == nil {
		return err
	}
	given, err := geo.ParseCRS(earlier.CRSOverride)
	if declared := in.source.Geo.PrimaryColumn().CRS; err == nil && !declared.Equal(given) {
		return fmt.Errorf("%w: %s was added as %s, but by itself reads as %s. Say which is right with 'firn add --crs'", ErrIncompatible, in.Key, given, declared)
	}
	return err
}

func (p *publishing) notices(e *evolution) (notices []string) {
	for _, b := range e.bindings {
		for _, notice := range b.source.Notices {
			notices = append(notices, b.Key+": "+notice)
		}
	}
	if len(e.bindings) > 0 && len(e.record.Geometry) > 0 && !layout.CanLocate(e.record.Geometry[0].CRS) {
		notices = append(notices, fmt.Sprintf("Firn cannot turn this CRS (%s) into longitude and latitude. The rows are stored, sorted and "+
			"exported as they are, but have no geohash and cannot be found with --bbox", e.record.Geometry[0].CRS))
	}
	if lake.Limits(p.backend.cat).NoDelete && slices.ContainsFunc(slices.Collect(maps.Values(e.record.Assets)), func(a Asset) bool { return a.Stored != "" }) {
		notices = append(notices, "this catalog's cleanup of unreferenced files deletes the stored copies of assets without rows; turn it off, or keep the originals")
	}
	return notices
}

func (p *publishing) commit(ctx context.Context, h *head, next *record, version Version, files lake.SnapshotChange) (Version, error) {
	props := p.backend.tableProperties(p.id)
	maps.DeleteFunc(props, func(key, _ string) bool { _, set := h.txn.Base().Properties()[key]; return set })
	if h.version == nil && len(p.Earlier) > 0 {
		props[earlierProperty] = earlierHistory(p.Earlier)
	}
	if err := errors.Join(h.txn.SetProperties(props), p.run.checkAge()); err != nil {
		return version, err
	}
	if p.isCopy() {
		files.Summary = map[string]string{createdKey: version.Created.Format(time.RFC3339Nano)}
	}
	version, err := stageVersion(ctx, h.txn, next, version, files)
	if err != nil {
		return version, err
	}
	return version, lake.Commit(ctx, h.txn)
}
