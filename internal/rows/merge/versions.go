package merge

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/firn/firn/change"
	"github.com/firn/firn/internal/history"
	"github.com/firn/firn/internal/iceberg/lake"
	"github.com/firn/firn/internal/ingest"
)

// VersionsRequest names three versions of one table to merge.
type VersionsRequest struct {
	// Base is nil for unrelated histories. Target is the branch that is merged into, as it is now, or nil if it has no version.
	Base, Target, Source *history.View
	// Revert means that Base is the version to undo, and Source is its parent. In conflicts and choices,
	// "ours" is then Source. Otherwise it is Target.
	Revert bool
	// WholeRows and KeepRows are those of [Options].
	WholeRows, KeepRows bool
	// Choices holds the side that was chosen for each conflict, by asset key and then by conflict id.
	Choices map[string]map[string]int
	// Edited holds, by an asset's key, the paths of files whose rows resolve conflicts.
	Edited map[string][]string
	// Contract, if set, is what the merged columns must conform to.
	Contract *change.Contract
	// Memory is the budget in bytes. Zero is 1 GB.
	Memory int64

	// comparesAll makes the merge read every changed row, so that tests can check the fast path against it.
	comparesAll bool
	// keepsBase is that of [Options].
	keepsBase bool
}

// Versions is the merge of two versions. The caller must Close it.
//
// Internally, "theirs" is the side that contains the later version of main. Its layout, field ids and row numbers are kept.
type Versions struct {
	request VersionsRequest
	options Options
	sides   [3]*version
	target  int

	assets []*tracked
	owners [3]map[string]*tracked // by the id that each side has for them
	// root holds every column that our side or theirs has, and fieldOf finds one by a side's id for it.
	root    *field
	fieldOf [3]map[int]*field
	retyped [3]map[int]int // by [retypedSince]
	key     []int
	// hasAllRows means that the assets' rows include those that both sides share.
	hasAllRows bool
	all        [3]map[string]rowSet // kept by [Versions.allRows]

	conflicts map[string]*Asset
	notices   []string
	outcome   *ingest.Assembly
}

// OfVersions merges what Source has changed since Base into Target. It writes nothing to the table.
func OfVersions(ctx context.Context, r VersionsRequest) (_ *Versions, err error) {
	v := &Versions{request: r, target: Theirs, conflicts: map[string]*Asset{}}
	defer func() {
		if err != nil {
			v.Close()
		}
	}()
	isUnchanged := r.Target == nil || r.Base != nil && !r.Target.Drifted && r.Base.Version.SnapshotID == r.Target.Version.SnapshotID
	if !r.Revert && (isUnchanged || history.NewerOnMain(r.Source, r.Target)) {
		v.target = Ours
	}
	var views [3]*history.View
	views[Base], views[v.target], views[opposite(v.target)] = r.Base, r.Target, r.Source
	for side, view := range views {
		if view != nil && view.FromPortolan && (!isUnchanged || view == r.Source) {
			return nil, unmergeable("the rows of version %s do not say which file they came from, because Portolan wrote them", view.Version.Number)
		}
		if v.sides[side], err = openVersion(ctx, view); err != nil {
			return nil, err
		}
	}
	v.options = Options{
		WholeRows: r.WholeRows, KeepRows: r.KeepRows, keepsBase: r.keepsBase, Memory: ingest.Options{Memory: r.Memory}.Budget(), swapped: v.target == Theirs && !r.Revert,
	}
	return v, v.merge(ctx)
}

func (v *Versions) merge(ctx context.Context) error {
	if err := v.checkOutsideWrites(ctx); err != nil {
		return err
	}
	rows, err := findRows(ctx, v.sides, false)
	if err != nil {
		return err
	}
	v.pairAssets(rows)
	for _, a := range v.assets {
		v.decideFile(a)
	}
	if err := v.mergeSchema(); err != nil || v.root == nil {
		return err
	}
	if v.hasAllRows = v.movesFields(); v.hasAllRows {
		if rows, err = v.allRows(ctx); err != nil {
			return err
		}
		v.setRows(rows)
	}
	for _, a := range v.assets {
		err := v.mergeRows(ctx, a)
		if reason, refused := errors.AsType[refusal](err); refused && len(v.request.Edited[v.name(a)]) == 0 {
			v.chooseWhole(a, string(reason))
			err = v.mergeRows(ctx, a)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", v.name(a), err)
		}
	}
	if v.resolveKeyClashes(); len(v.conflicts) > 0 {
		return nil
	}
	return v.assemble(ctx)
}

// mergeSchema merges the columns and the key. If a column's types clash, each asset that both sides changed becomes a
// whole-file conflict, and root is nil until those are resolved.
func (v *Versions) mergeSchema() error {
	err := v.mergeFields()
	if clash, clashes := errors.AsType[typeClash](err); clashes {
		for _, a := range v.assets {
			if a.winner == Base && a.hasChanges(Ours) && a.hasChanges(Theirs) {
				v.chooseWhole(a, string(clash.refusal))
			}
		}
		if len(v.conflicts) > 0 {
			v.root = nil
			return nil
		}
		err = v.mergeFields()
	}
	if err != nil {
		return err
	}
	base, ours, theirs := v.keyOf(Base), v.keyOf(Ours), v.keyOf(Theirs)
	switch {
	case slices.Equal(theirs, base):
		v.key = ours
	case slices.Equal(ours, base), slices.Equal(ours, theirs):
		v.key = theirs
	default:
		return unmergeable("each side gave the collection another key; give both the same one with 'firn add --key'")
	}
	return nil
}

func (v *Versions) keyOf(side int) []int {
	return v.mergedIDs(side, v.sides[side].StoredSchema.IdentifierFieldIDs)
}

// withoutRows wraps conflicts that have no rows to show, such as whole-file conflicts.
func withoutRows(conflicts ...Conflict) *Asset {
	return &Asset{Merge: &Merge{Conflicts: conflicts, schema: arrow.NewSchema(nil, nil)}, opened: []*opened{{}, {}, {}}}
}

func (v *Versions) noteConflicts(name string, found *Asset) {
	earlier := cmp.Or(v.conflicts[name], withoutRows())
	if len(earlier.columns) > 0 {
		earlier, found = found, earlier
	}
	found.Conflicts, v.conflicts[name] = slices.Concat(earlier.Conflicts, found.Conflicts), found
}

// Conflicts returns the unresolved conflicts, by asset key. Rows that other engines wrote are under [history.OutsideRows].
func (v *Versions) Conflicts() map[string]*Asset { return v.conflicts }

// Stage adds the merge to a transaction on Target's branch, as one version. Of the publication it uses the message,
// the author, DryRun, Merges and Progress. It fails with [lake.ErrConflict] if the branch has moved on from Target.
func (v *Versions) Stage(ctx context.Context, w *ingest.Writer, txn *lake.Txn, p ingest.Publication) (*ingest.Published, error) {
	if v.outcome == nil {
		return nil, errors.New("the merge has conflicts")
	}
	id, target, now := v.request.Source.Collection, v.request.Target, txn.Base().CurrentSnapshot()
	switch {
	case target == nil && now != nil:
		if h, err := history.ReadHead(ctx, txn); err != nil || h.Version != nil {
			return nil, cmp.Or(err, lake.ErrConflict)
		}
		return nil, fmt.Errorf("%s %w: another engine has written rows there, and no version has them; record them with 'firn version bump'", id, ErrUnmergeable)
	case target == nil:
	case (now == nil) != (target.Snapshot == nil), now != nil && now.SnapshotID != target.Snapshot.SnapshotID, !txn.Base().CurrentSchema().Equals(target.StoredSchema):
		return nil, fmt.Errorf("%w: %s has changed since the merge read it", lake.ErrConflict, id)
	}
	p.Contract = v.request.Contract
	return w.StageAssembly(ctx, txn, id, *v.outcome, p)
}

// Close releases the files. The conflicts can still be written.
func (v *Versions) Close() {
	for _, side := range v.sides {
		if side != nil && side.scan != nil {
			side.scan.Close()
		}
	}
	for _, a := range v.assets {
		a.fresh.discard()
	}
}
