package project

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/firn/firn/collection"
	"github.com/firn/firn/internal/disk"
	"github.com/firn/firn/internal/worktree"
)

// AddOptions adjust [Project.Add].
type AddOptions struct {
	Message string
	// Breaking makes the version major even when no change in it breaks readers.
	Breaking bool
	// DryRun reads and checks everything, and writes nothing.
	DryRun bool
	// Force publishes files that are unchanged or in [Conflict], and named ones that are [Ignored] or from an [OtherVersion].
	Force bool
	// Replace is the path of a tracked file whose place the one new file takes. The asset keeps its
	// identity, and the old file, if it is still there, is ignored from then on.
	Replace string
	// New says that new files really are more rows, whatever they resemble.
	New bool
	// NewHistory starts a history in this catalog for a folder whose own is elsewhere.
	NewHistory bool
	// Key names the columns that identify a row from now on, and NoKey clears the key.
	Key   []string
	NoKey bool
	// Layer picks one layer of a file, where otherwise each gives a collection. CRS overrides what the
	// files declare, and Encoding names that of their text. The assets remember all three.
	Layer, CRS, Encoding string
	// Linearize allows circular arcs to be stored as short straight lines.
	Linearize bool
	// NoRows keeps files as bytes, whatever their formats, and Rows reads those that have been kept so.
	NoRows, Rows bool
	// Renames maps a column's name in the collection to its name in the files.
	Renames map[string]string
	// WholeRows makes any two edits of one row conflict, where a file is merged.
	WholeRows bool
	// Time, if set, becomes the collections' temporal extent in STAC.
	Time time.Time
	// OverwriteSTAC puts metadata.yaml over titles, descriptions and licences edited in collection.json.
	OverwriteSTAC bool
}

func (o AddOptions) publication() collection.Publication {
	return collection.Publication{
		Message: o.Message, Breaking: o.Breaking, Force: o.Force, DryRun: o.DryRun, Renames: o.Renames, Key: o.Key, NoKey: o.NoKey,
	}
}

func (o AddOptions) answers() worktree.Answers {
	read := collection.File{Layer: o.Layer, CRS: o.CRS, Encoding: o.Encoding, Linearize: o.Linearize, NoRows: o.NoRows, Rows: o.Rows}
	return worktree.Answers{Read: read, New: o.New, Reread: read != collection.File{}}
}

// Added is the outcome of [Project.Add].
type Added struct {
	// Collections has an entry for each collection that the paths touched, by id.
	Collections []Outcome
	Notices     []string
}

// Add publishes files, and the files under folders, making one version of each collection that
// changes. It leaves out those that are [Ignored] or from an [OtherVersion]. It fails with [ErrAmbiguous]
// or a [*collection.RepeatError] for a new file that may take the place of another.
//
// The edits of a file in [Conflict] are merged with the collection's, and the file stays as it is. Where
// they cannot be, it fails with [ErrChangedElsewhere], and with [*Conflicts] if [Project.Resolve] can help.
//
// Every file is checked before the first commit, so bad input changes nothing. If a later step
// fails, the result comes with a [*PartialError], and the same call finishes the job.
func (p *Project) Add(ctx context.Context, paths []string, opts AddOptions) (*Added, error) {
	added, err := p.add(ctx, paths, opts, worktree.Merging{})
	if opts.DryRun {
		return added, err
	}
	command := stopped{Add: &opts}
	for _, name := range paths {
		rel, _ := p.paths().Relative(name) // one outside the project has failed the add
		command.Paths = append(command.Paths, rel)
	}
	return added, p.noteEnd(command, assetsOf(cmp.Or(added, &Added{}).Collections), err)
}

// add starts again, and so merges, if another folder changes a file's asset meanwhile.
func (p *Project) add(ctx context.Context, paths []string, opts AddOptions, merging worktree.Merging) (added *Added, err error) {
	var made []Outcome
	err = whileOvertaken(ctx, func() (err error) {
		if added != nil {
			made = append(made, slices.DeleteFunc(added.Collections, func(o Outcome) bool { return !o.Created })...)
		}
		added, err = p.addOnce(ctx, paths, opts, merging)
		return err
	})
	for _, o := range made {
		added = cmp.Or(added, &Added{})
		if at := slices.IndexFunc(added.Collections, func(again Outcome) bool { return again.Collection == o.Collection && !again.Created }); at >= 0 {
			added.Collections[at] = o
		} else {
			added.Collections = append(added.Collections, o)
		}
	}
	return added, err
}

func (p *Project) addOnce(ctx context.Context, paths []string, opts AddOptions, merging worktree.Merging) (*Added, error) {
	tree, err := p.tree(ctx)
	if err != nil {
		return nil, err
	}
	tree.Merging = merging
	selections, notices, err := tree.Select(ctx, paths, opts.answers().Read, opts.Replace)
	problems, added := []error{err}, &Added{Notices: notices}
	if opts.Replace != "" && !worktree.IsOneFolder(selections) {
		problems = append(problems, errors.New("--replace takes one new file; name just that one"))
	}
	var drafts []*worktree.Draft
	var leftOut []string
	takesNothing := !slices.ContainsFunc(paths, disk.IsDir)
	for _, id := range slices.Sorted(maps.Keys(selections)) {
		d, left, err := draftAdd(ctx, tree, id, selections[id], opts)
		if d != nil {
			defer d.Close()
		}
		if problems = append(problems, err); err == nil {
			drafts, leftOut = append(drafts, d), append(leftOut, left...)
			takesNothing = takesNothing && len(d.Publication.Files)+len(d.Outcome.Unchanged) == 0
		}
	}
	if err := cmp.Or(ctx.Err(), errors.Join(problems...)); err != nil {
		return nil, err
	}
	if takesNothing && len(leftOut) > 0 {
		return nil, errors.New(strings.Join(leftOut, "\n"))
	}
	added.Notices = append(added.Notices, leftOut...)
	added.Collections, err = tree.Commit(ctx, drafts)
	return added, err
}

func draftAdd(ctx context.Context, tree *worktree.Tree, id string, s *worktree.Selection, opts AddOptions) (d *worktree.Draft, leftOut []string, err error) {
	f, err := tree.Open(ctx, id)
	if err != nil {
		return nil, nil, err
	}
	items, err := f.Reconcile(ctx, f.View, s.Places, false)
	if err != nil {
		return nil, nil, err
	}
	answers := opts.answers()
	answers.Merge, answers.WholeRows = true, opts.WholeRows
	return fillDraft(ctx, f, items, s, opts, answers)
}

func fillDraft(ctx context.Context, f *worktree.Folder, items []worktree.Item, s *worktree.Selection, opts AddOptions, answers worktree.Answers) (d *worktree.Draft, leftOut []string, err error) {
	if err := f.Elsewhere(); err != nil && !opts.NewHistory {
		return nil, nil, err
	}
	if opts.Replace != "" {
		if answers.Replace = f.FindAsset(items, opts.Replace); answers.Replace == nil {
			answers.Replace = &worktree.Item{Path: filepath.Base(opts.Replace)}
		}
	}
	d = f.NewDraft(opts.publication())
	d.STAC = worktree.STACOptions{Time: opts.Time, Overwrite: opts.OverwriteSTAC}
	if leftOut, err = d.Add(ctx, items, s, answers); f.Elsewhere() != nil {
		d.StartHistory()
	}
	return d, leftOut, err
}
