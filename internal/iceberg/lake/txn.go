package lake

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/catalog"
	"github.com/apache/iceberg-go/table"

	"github.com/firn/firn/internal/iceberg/storage"
)

// Txn stages changes to one table against the metadata that it read. Nothing is visible to
// others until [Commit]. Only its file methods are safe for concurrent use.
type Txn struct {
	// RunTag, if set, is up to eight hex digits that start the unique part of each file name
	// that the Txn chooses, so that the files of a run that died can be recognised.
	RunTag string

	cat      catalog.Catalog
	ident    table.Identifier
	base     *table.Table
	staged   table.Metadata
	updates  []table.Update
	held     *[]table.Update // by AtOnce
	refs     []string        // asserted besides main
	trimmed  *trimmed
	reused   []int // ids of the schemas that were made current again
	isNew    bool
	placed   bool // the catalog has said where the new table goes
	dropped  bool
	inDoubt  bool
	snapshot *int64       // the last one added
	next     *table.Table // what the commit makes of the table
	branch   *branching   // nil unless the table shows a [Branch]
	releases []func()

	mu      sync.Mutex
	store   storage.Store
	written []string
}

// Definition describes a new table. Field ids are assigned afresh; only Schema is required.
type Definition struct {
	Schema     *iceberg.Schema
	Spec       *iceberg.PartitionSpec
	Order      table.SortOrder
	Properties map[string]string
	Location   string
}

// Begin loads a table to change it. It fails with [catalog.ErrNoSuchTable].
func Begin(ctx context.Context, cat catalog.Catalog, ident table.Identifier) (*Txn, error) {
	tbl, err := Load(ctx, cat, ident)
	if err != nil {
		return nil, err
	}
	return On(cat, tbl), nil
}

// Load loads a table. It fails with [catalog.ErrNoSuchTable], also when the namespace is missing.
func Load(ctx context.Context, cat catalog.Catalog, ident table.Identifier) (*table.Table, error) {
	tbl, err := cat.LoadTable(ctx, ident)
	if errors.Is(err, catalog.ErrNoSuchNamespace) {
		return nil, fmt.Errorf("%s: %w", dotted(ident), catalog.ErrNoSuchTable)
	}
	return tbl, err
}

// On starts to change a table that is already loaded.
func On(cat catalog.Catalog, tbl *table.Table) *Txn {
	t := &Txn{cat: cat, ident: tbl.Identifier(), base: tbl, staged: Unbranched(tbl.Metadata())}
	if b, ok := tbl.Metadata().(Branch); ok {
		t.base, t.branch = Showing(tbl, t.staged, cat), &branching{base: b, staged: b}
	}
	return t
}

// Create stages a new table. The commit creates its namespace too, and conflicts if the table exists by then.
func Create(ctx context.Context, cat catalog.Catalog, ident table.Identifier, def Definition) (*Txn, error) {
	pointers, isPointers := cat.(*pointerCatalog)
	if isPointers && def.Location == "" {
		var err error
		if def.Location, err = pointers.defaultLocation(ctx, ident); err != nil {
			return nil, err
		}
	}
	if def.Location == "" {
		def.Location = unplaced
	}
	if def.Spec == nil {
		def.Spec = iceberg.UnpartitionedSpec
	}
	meta, err := table.NewMetadata(def.Schema, def.Spec, def.Order, def.Location, def.Properties)
	if err != nil {
		return nil, fmt.Errorf("create table %s: %w", dotted(ident), err)
	}
	base := table.New(ident, meta, "", nil, cat)
	if isPointers {
		base = pointers.table(ident, meta, "")
	}
	t := On(cat, base)
	t.isNew = true
	return t, nil
}

// OnBranch makes a Txn from [Create] commit to a branch of the new table.
func (t *Txn) OnBranch(name string) {
	b := Branch{Name: name, Schema: t.staged.CurrentSchema(), Props: t.staged.Properties()}
	t.branch = &branching{base: b, staged: b}
}

// Identifier names the table.
func (t *Txn) Identifier() table.Identifier { return t.ident }

// IsNew reports whether the commit will create the table.
func (t *Txn) IsNew() bool { return t.isNew }

// Base is the metadata as it was read, or as [Create] made it.
func (t *Txn) Base() table.Metadata {
	if t.branch != nil {
		return t.branch.base.of(t.base.Metadata())
	}
	return t.base.Metadata()
}

// Metadata is the table with the staged changes.
func (t *Txn) Metadata() table.Metadata {
	if t.branch != nil {
		return t.branch.staged.of(t.staged)
	}
	return t.staged
}

// Table is the table with the staged changes, for reading.
func (t *Txn) Table() *table.Table {
	if len(t.updates) == 0 && t.branch == nil {
		return t.base
	}
	return table.New(t.ident, t.Metadata(), t.base.MetadataLocation(), t.base.FS, t.cat)
}

// Changed reports whether there is anything to commit.
func (t *Txn) Changed() bool { return t.isNew != t.dropped || !t.dropped && len(t.updates) > 0 }

// Apply stages raw updates, all or none. It checks less than the named methods do.
func (t *Txn) Apply(updates ...table.Update) error {
	if t.held != nil {
		*t.held = append(*t.held, updates...)
		return nil
	}
	staged, err := table.UpdateTableMetadata(t.staged, updates, "")
	if err != nil {
		return fmt.Errorf("table %s: %w", dotted(t.ident), err)
	}
	t.staged, t.updates = staged, append(t.updates, updates...)
	return nil
}

// AtOnce stages what stage does as one step, so that only its result has to be valid. A schema, spec and
// sort order that change together need that: a table cannot lose a column while it is still sorted by it.
// Within stage, [Txn.Metadata] stays as it was, so set each of the three at most once.
func (t *Txn) AtOnce(stage func() error) error {
	var updates []table.Update
	t.held = &updates
	err := stage()
	if t.held = nil; err != nil || len(updates) == 0 {
		return err
	}
	return t.Apply(updates...)
}

// Drop stages the removal of the catalog's entry. The table's files stay.
func (t *Txn) Drop() { t.dropped = true }

// SetSchema makes a schema current, field ids as given. An equal one that the table has had is
// selected by its id: Java servers refuse to add it again.
func (t *Txn) SetSchema(schema *iceberg.Schema) error {
	if t.branch == nil && schema.Equals(t.staged.CurrentSchema()) {
		return nil
	}
	if t.Trimmed() && slices.ContainsFunc(t.trimmed.schemas, schema.Equals) {
		if err := t.Untrim(); err != nil {
			return err
		}
	}
	id := 0
	for _, known := range t.staged.Schemas() {
		if known.Equals(schema) {
			t.reused = append(t.reused, known.ID)
			return t.useSchema(known, table.NewSetCurrentSchemaUpdate(known.ID))
		}
		id = max(id, known.ID+1)
	}
	fresh := iceberg.NewSchemaWithIdentifiers(id, schema.IdentifierFieldIDs, schema.Fields()...)
	return t.useSchema(fresh, table.NewAddSchemaUpdate(fresh), table.NewSetCurrentSchemaUpdate(-1))
}

// useSchema stages updates of which the last makes a schema current. A branch other than main does without that.
func (t *Txn) useSchema(schema *iceberg.Schema, updates ...table.Update) error {
	if t.branch != nil {
		t.branch.staged.Schema = schema
	}
	if t.Branch() != "" {
		if updates = updates[:len(updates)-1]; len(updates) == 0 {
			return nil
		}
	}
	return t.Apply(updates...)
}

// AddSpec makes sure that the table has a partition spec with these fields, and returns it. The
// ids of the fields are ignored: a field keeps the id that an equal one had before.
func (t *Txn) AddSpec(fields ...iceberg.PartitionField) (iceberg.PartitionSpec, error) {
	wanted := iceberg.NewPartitionSpec(fields...)
	fields = slices.Clone(fields)
	specs := t.staged.PartitionSpecs()
	specID, lastFieldID := 0, iceberg.PartitionDataIDStart-1
	if last := t.staged.LastPartitionSpecID(); last != nil {
		lastFieldID = max(lastFieldID, *last)
	}
	var earlier []iceberg.PartitionField
	for _, known := range specs {
		if known.CompatibleWith(&wanted) {
			return known, nil
		}
		specID = max(specID, known.ID()+1)
		for _, field := range known.Fields() {
			earlier = append(earlier, field)
		}
	}
	for i, field := range fields {
		same := slices.IndexFunc(earlier, func(e iceberg.PartitionField) bool {
			return slices.Equal(e.SourceIDs, field.SourceIDs) && e.Transform.Equals(field.Transform)
		})
		switch {
		case t.staged.Version() == 1: // ids are positions there
			fields[i].FieldID = iceberg.PartitionDataIDStart + i
		case same >= 0:
			fields[i].FieldID = earlier[same].FieldID
		default:
			lastFieldID++
			fields[i].FieldID = lastFieldID
		}
	}
	var updates []table.Update
	if renamed := t.namesakesRenamed(fields); len(renamed) > 0 {
		updates = append(updates, table.NewAddPartitionSpecUpdate(new(iceberg.NewPartitionSpecID(specID, renamed...)), false))
		specID++
	}
	spec := iceberg.NewPartitionSpecID(specID, fields...)
	return spec, t.Apply(append(updates, table.NewAddPartitionSpecUpdate(&spec, false))...)
}

// namesakesRenamed returns, under new names, the past partition fields whose names other fields are taking. Java calls
// each field what the newest spec that has it does, and cannot read a table's metadata tables if two are called alike.
// So these go into a spec of their own, which no file uses. Format 1 needs none, as its specs keep every field.
func (t *Txn) namesakesRenamed(fields []iceberg.PartitionField) (renamed []iceberg.PartitionField) {
	seen, taken := map[int]bool{}, map[string]bool{}
	for _, field := range fields {
		seen[field.FieldID], taken[field.Name] = true, true
	}
	newestFirst := func(a, b iceberg.PartitionSpec) int { return b.ID() - a.ID() }
	for _, spec := range slices.SortedFunc(slices.Values(t.staged.PartitionSpecs()), newestFirst) {
		for _, past := range spec.Fields() {
			_, bound := t.staged.CurrentSchema().FindFieldByID(past.SourceID())
			if bound && !seen[past.FieldID] && taken[past.Name] && t.staged.Version() > 1 {
				renamed = append(renamed, iceberg.PartitionField{
					SourceIDs: past.SourceIDs, FieldID: past.FieldID, Transform: past.Transform, Name: fmt.Sprintf("%s_%d", past.Name, past.FieldID),
				})
			}
			seen[past.FieldID] = true
		}
	}
	return renamed
}

// SetSpec partitions new data by these fields, as [Txn.AddSpec] takes them.
func (t *Txn) SetSpec(fields ...iceberg.PartitionField) error {
	spec, err := t.AddSpec(fields...)
	if err != nil || spec.ID() == t.staged.DefaultPartitionSpec() || t.Branch() != "" {
		return err
	}
	return t.Apply(table.NewSetDefaultSpecUpdate(spec.ID()))
}

// SetSortOrder makes these fields the table's sort order. None means unsorted.
func (t *Txn) SetSortOrder(fields ...table.SortField) error {
	if t.Branch() != "" {
		return nil
	}
	id := table.InitialSortOrderID
	for _, known := range t.staged.SortOrders() {
		if slices.EqualFunc(SortFields(known), fields, table.SortField.Equals) {
			if known.OrderID() == t.staged.DefaultSortOrder() {
				return nil
			}
			return t.Apply(table.NewSetDefaultSortOrderUpdate(known.OrderID()))
		}
		id = max(id, known.OrderID()+1)
	}
	order := table.UnsortedSortOrder
	if len(fields) > 0 {
		var err error
		if order, err = table.NewSortOrder(id, fields); err != nil {
			return err
		}
	}
	return t.Apply(table.NewAddSortOrderUpdate(&order), table.NewSetDefaultSortOrderUpdate(-1))
}

// SortFields lists a sort order's fields.
func SortFields(order table.SortOrder) []table.SortField {
	var fields []table.SortField
	for _, field := range order.Fields() {
		fields = append(fields, field)
	}
	return fields
}

// SetProperties merges properties into the table's, and removes the named ones.
func (t *Txn) SetProperties(set map[string]string, remove ...string) error {
	if t.branch != nil {
		if t.setBranchProperties(set, remove); t.Branch() != "" {
			return nil
		}
	}
	current, changed := t.staged.Properties(), iceberg.Properties{}
	for key, value := range set {
		if old, ok := current[key]; !ok || old != value {
			changed[key] = value
		}
	}
	remove = slices.DeleteFunc(slices.Clone(remove), func(key string) bool { _, ok := current[key]; return !ok })
	var updates []table.Update
	if len(changed) > 0 {
		updates = append(updates, table.NewSetPropertiesUpdate(changed))
	}
	if len(remove) > 0 {
		updates = append(updates, table.NewRemovePropertiesUpdate(remove))
	}
	if len(updates) == 0 {
		return nil
	}
	return t.Apply(updates...)
}

// Require makes the commit conflict if these tags or branches have moved, appeared or gone.
func (t *Txn) Require(refs ...string) { t.refs = append(t.refs, refs...) }

// Tag names a snapshot.
func (t *Txn) Tag(name string, snapshotID int64) error {
	t.Require(name)
	return t.Apply(table.NewSetSnapshotRefUpdate(name, snapshotID, table.TagRef, 0, 0, 0))
}

func orZero[T any](p *T) (value T) {
	if p != nil {
		value = *p
	}
	return value
}

// RemoveSnapshots stages the expiry of snapshots, with their tags. It deletes no file.
func (t *Txn) RemoveSnapshots(ids []int64) error {
	if len(ids) == 0 {
		return nil
	}
	var updates []table.Update
	for name, ref := range t.staged.Refs() {
		if slices.Contains(ids, ref.SnapshotID) {
			t.Require(name)
			updates = append(updates, table.NewRemoveSnapshotRefUpdate(name))
		}
	}
	return t.Apply(append(updates, table.NewRemoveSnapshotsUpdate(ids, false))...)
}

// Store returns the store of the table's files. A new table's location is final only after this call.
// A server that cannot stage a table creates it here, empty; that conflicts if it numbers the fields otherwise.
func (t *Txn) Store(ctx context.Context) (storage.Store, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.store != nil {
		return t.store, nil
	}
	if err := t.place(ctx); err != nil {
		return nil, err
	}
	store, err := storage.OfTable(ctx, t.base)
	t.store = store
	return store, err
}

// WriteFile writes a file that belongs to this commit, and is deleted if the commit is refused.
func (t *Txn) WriteFile(ctx context.Context, location string, data []byte) error {
	store, err := t.Store(ctx)
	if err != nil {
		return err
	}
	t.Own(location)
	return storage.WriteFile(ctx, store, location, data)
}

// Own makes a file belong to this commit, as [Txn.WriteFile] does.
func (t *Txn) Own(location string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.written = append(t.written, location)
}

// Abort deletes the files that belong to the commit. It does nothing once [Commit] was called.
func (t *Txn) Abort(ctx context.Context) {
	for _, location := range t.written {
		_ = t.store.Remove(context.WithoutCancel(ctx), location) // prune clears what is left
	}
	t.written = nil
	t.release()
}

// Hold has release called once the Txn is committed or aborted.
func (t *Txn) Hold(release func()) { t.releases = append(t.releases, release) }

func (t *Txn) release() {
	for _, release := range t.releases {
		release()
	}
	t.releases = nil
}
