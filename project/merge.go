package project

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"

	"github.com/firn/firn/collection"
	"github.com/firn/firn/internal/disk"
	"github.com/firn/firn/internal/rows/merge"
	"github.com/firn/firn/internal/worktree"
)

// ErrNoMerge means that no command has stopped at a conflict.
var ErrNoMerge = errors.New("no command has stopped at a conflict")

// Merge names a file that was merged, by its Path, and the Versions whose changes were kept.
type Merge = worktree.Merge

// Conflicts is the error for an Asset in which the two sides' edits contradict each other. List holds the conflicts.
type Conflicts = worktree.Conflicts

// ConflictsIn returns the conflicts that stopped a command.
func ConflictsIn(err error) []*Conflicts { return worktree.ConflictsIn(err) }

const stoppedDir = worktree.IndexDir + "/stopped"

// stoppedCommand is a command that stopped at conflicts, with the choices made so far. The conflicts themselves are not
// stored. They are found by running the command again, so they always match the present files and collection.
type stoppedCommand struct {
	// Exactly one command's options are set. Paths, from the root, go with Add, and Collection with Restore and Revert.
	Pull       *PullOptions    `json:"pull,omitempty"`
	Add        *AddOptions     `json:"add,omitempty"`
	Restore    *RestoreOptions `json:"restore,omitempty"`
	Revert     *RevertOptions  `json:"revert,omitempty"`
	Merge      *MergeOptions   `json:"merge,omitempty"`
	Paths      []string        `json:"paths,omitempty"`
	Collection string          `json:"collection,omitempty"`
	// Version is the one to revert, or the branch to merge. Branch is the one that the folder was on.
	Version string `json:"version,omitempty"`
	Branch  string `json:"branch"`
	// Assets names the assets that had conflicts.
	Assets []string `json:"assets"`
	// Shown holds the sorted ids of the conflicts that were last listed, by asset. A choice resolves only these, so that it
	// never discards an edit that the user has not seen.
	Shown map[string][]string `json:"shown,omitempty"`
	// ShownRows holds the sorted row ids of the conflicts, as of when the command first stopped or their whole rows were last written out.
	// Corrected rows replace only these, for the same reason.
	ShownRows map[string][]string `json:"shown_rows,omitempty"`
	worktree.Merging
}

// markShown records the conflicts that are being listed, and reports whether they differ from the last listing.
func (s *stoppedCommand) markShown(all []*Conflicts) bool {
	before := s.Shown
	s.Shown = sortedIDs(all, func(c collection.Conflict) string { return c.ID })
	return !maps.EqualFunc(before, s.Shown, slices.Equal)
}

func (s *stoppedCommand) markRowsShown(all []*Conflicts) {
	s.ShownRows = sortedIDs(all, func(c collection.Conflict) string { return c.RowID })
}

func sortedIDs(all []*Conflicts, id func(collection.Conflict) string) map[string][]string {
	ids := map[string][]string{}
	for _, conflicts := range all {
		for _, c := range conflicts.List {
			ids[conflicts.Asset] = append(ids[conflicts.Asset], id(c))
		}
		slices.Sort(ids[conflicts.Asset])
	}
	return ids
}

func (p *Project) stoppedPath(name string) string { return p.paths().Path(stoppedDir, name) }

func (p *Project) readStopped() (*stoppedCommand, error) {
	data, err := os.ReadFile(p.stoppedPath("command.json"))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, ErrNoMerge
	} else if err != nil {
		return nil, err
	}
	s := &stoppedCommand{}
	if err := json.Unmarshal(data, s); err != nil || s.Pull == nil && s.Add == nil && s.Restore == nil && s.Revert == nil && s.Merge == nil {
		return nil, fmt.Errorf("%s is damaged; 'firn resolve --abort' removes it", p.stoppedPath("command.json"))
	}
	return s, nil
}

func (p *Project) writeStopped(s *stoppedCommand) error {
	data, err := json.Marshal(s)
	if err := errors.Join(err, disk.MkdirAll(p.stoppedPath("."))); err != nil {
		return err
	}
	return disk.WriteFile(p.stoppedPath("command.json"), data)
}

// updateStopped runs when a command ends, and saves the command if it met conflicts. Otherwise it deletes an earlier stopped
// command, if this one has dealt with all of that command's assets.
func (p *Project) updateStopped(s stoppedCommand, done []string, err error) error {
	for _, conflicts := range ConflictsIn(err) {
		s.Assets = append(s.Assets, conflicts.Asset)
	}
	earlier, _ := p.readStopped()
	if len(s.Assets) > 0 { // the command listed every conflict as open, so earlier choices are dropped
		s.markShown(ConflictsIn(err))
		if s.markRowsShown(ConflictsIn(err)); earlier != nil { // the rows that were written out are no newer for this run
			maps.Copy(s.ShownRows, earlier.ShownRows)
		}
		s.Branch, _ = p.Branch() // the command has already read the branch without error
		return errors.Join(err, p.writeStopped(&s))
	}
	if earlier == nil || earlier.Version != s.Version || (earlier.Pull == nil) != (s.Pull == nil) {
		return err
	}
	if branch, _ := p.Branch(); s.Version != "" && (err == nil || errors.Is(err, errFilesBehind)) && earlier.Collection == s.Collection && earlier.Branch == branch {
		done = earlier.Assets // a merge or a revert takes in all of them
	}
	if !slices.ContainsFunc(earlier.Assets, func(asset string) bool { return !slices.Contains(done, asset) }) {
		return errors.Join(err, p.Abort())
	}
	return err
}

func assetsOf(outcomes []Outcome) (names []string) {
	for _, o := range outcomes {
		for key := range o.Checksums {
			names = append(names, path.Join(o.Collection, key))
		}
	}
	return names
}

// Resolved is the outcome of the command that [Project.Resolve] finished. One field is set.
type Resolved struct {
	Added    *Added
	Restored *Restored
	Reverted *Outcome
	Pulled   *Transferred
	Merged   *BranchMerged
	// Collection names the collection that was restored, if Restored is set.
	Collection string
}

// rerun runs a stopped command with its choices.
func (p *Project) rerun(ctx context.Context, s *stoppedCommand, dryRun bool) (r Resolved, err error) {
	if branch, err := p.Branch(); err != nil || branch != s.Branch {
		return r, cmp.Or(err, fmt.Errorf("the command that met conflicts ran on the branch %s; switch to it, or give up with 'firn resolve --abort'", s.Branch))
	}
	merging := s.Merging
	merging.Edited = map[string][]string{}
	for asset, files := range s.Edited {
		for _, file := range files {
			merging.Edited[asset] = append(merging.Edited[asset], p.stoppedPath(file))
		}
	}
	switch r.Collection = s.Collection; {
	case s.Add != nil:
		opts, paths := *s.Add, make([]string, len(s.Paths))
		for i, name := range s.Paths {
			paths[i] = p.paths().Path(name)
		}
		opts.DryRun = dryRun
		r.Added, err = p.add(ctx, paths, opts, merging)
	case s.Merge != nil:
		opts := *s.Merge
		opts.DryRun = dryRun
		r.Merged, err = p.merge(ctx, s.Version, opts, merging)
	case s.Pull != nil:
		opts := *s.Pull
		opts.DryRun = dryRun
		r.Pulled, err = p.pull(ctx, opts, merging)
	case s.Restore != nil:
		opts := *s.Restore
		opts.DryRun = dryRun
		r.Restored, err = p.restore(ctx, s.Collection, opts, merging)
	default:
		opts := *s.Revert
		opts.DryRun = dryRun
		r.Reverted, err = p.revert(ctx, s.Collection, s.Version, opts, merging)
	}
	return r, err
}

func (p *Project) conflictsOf(ctx context.Context, s *stoppedCommand) ([]*Conflicts, error) {
	_, err := p.rerun(ctx, s, true)
	if all := ConflictsIn(err); len(all) > 0 || s.Restore != nil && errors.Is(err, ErrUnrecorded) { // a restore skips edited files, which is not a failure here
		return all, nil
	}
	return nil, err
}

// Conflicts lists the stopped command's unresolved conflicts, given the present files and collection. With keepRows, the
// results can also write out the conflicting rows. It fails with [ErrNoMerge] if no command has stopped.
func (p *Project) Conflicts(ctx context.Context, keepRows bool) ([]*Conflicts, error) {
	s, err := p.readStopped()
	if err != nil {
		return nil, err
	}
	s.KeepRows = keepRows
	all, err := p.conflictsOf(ctx, s)
	if keepRows {
		s.markRowsShown(all)
	}
	if err == nil && (s.markShown(all) || keepRows) {
		err = p.writeStopped(s)
	}
	return all, err
}

// Unresolved names the assets that have conflicts in the stopped command, if there is one. It reads no rows.
func (p *Project) Unresolved() []string {
	s, _ := p.readStopped()
	return cmp.Or(s, &stoppedCommand{}).Assets
}

// ResolveOptions say how [Project.Resolve] resolves conflicts. The zero value only tries to finish the command.
type ResolveOptions struct {
	// Ours keeps the working file's side, this project's side in a pull, the current branch's in a merge, or the revert's.
	// Theirs keeps the other side.
	Ours, Theirs bool
	// From is the path of a file of corrected rows. Each one replaces the conflicting row that has the same key.
	From string
	// Keys limits the choice to the conflicts with these keys, and Asset limits it to one asset. Both are optional.
	Keys  []string
	Asset string
}

// PickAsset returns the conflicts of the asset that has this path or file name. An empty name picks all assets.
func PickAsset(all []*Conflicts, name string) ([]*Conflicts, error) {
	picked := slices.DeleteFunc(slices.Clone(all), func(c *Conflicts) bool {
		return name != "" && c.Asset != filepath.ToSlash(name) && path.Base(c.Asset) != name
	})
	if name != "" && len(picked) == 0 {
		return nil, fmt.Errorf("%w: %s has no conflicts; 'firn conflicts' lists those that there are", collection.ErrNoAsset, name)
	}
	return picked, nil
}

// Resolve applies a choice to conflicts, and finishes the stopped command if none is left. Otherwise it saves the choice,
// and fails with the remaining [*Conflicts]. It never resolves a conflict that arose after they were last listed.
func (p *Project) Resolve(ctx context.Context, opts ResolveOptions) (*Resolved, error) {
	s, err := p.readStopped()
	if err != nil {
		return nil, err
	}
	if opts.Ours || opts.Theirs || opts.From != "" {
		if err := p.choose(ctx, s, opts); err != nil {
			return nil, err
		}
		if err := p.writeStopped(s); err != nil {
			return nil, err
		}
	}
	resolved, err := p.rerun(ctx, s, false)
	if err == nil || errors.Is(err, errFilesBehind) || s.Restore != nil && errors.Is(err, ErrUnrecorded) && len(ConflictsIn(err)) == 0 {
		err = errors.Join(err, p.Abort())
	} else if left := ConflictsIn(err); len(left) > 0 && s.markShown(left) {
		err = errors.Join(err, p.writeStopped(s))
	}
	return &resolved, err
}

func (p *Project) choose(ctx context.Context, s *stoppedCommand, opts ResolveOptions) error {
	all, err := p.conflictsOf(ctx, s)
	if err != nil || len(all) == 0 {
		return err
	}
	if all, err = PickAsset(all, opts.Asset); err != nil {
		return err
	}
	if len(all) > 1 && (opts.From != "" || len(opts.Keys) > 0) {
		return fmt.Errorf("both %s and %s have conflicts; say which you mean with --asset", all[0].Asset, all[1].Asset)
	}
	side, changed := merge.Theirs, map[string]bool{}
	if opts.Ours {
		side = merge.Ours
	} else if opts.From != "" {
		for _, c := range all[0].List { // before the file is read, because its column types can change the ids
			_, shown := slices.BinarySearch(s.ShownRows[all[0].Asset], c.RowID)
			changed[c.Key] = !shown
		}
		if all, err = p.addEdited(ctx, s, all[0].Asset, opts.From); err != nil {
			return err
		}
		side += len(s.Edited[all[0].Asset])
	}
	if s.Choices == nil {
		s.Choices = map[string]map[string]int{}
	}
	for _, conflicts := range all {
		if s.Choices[conflicts.Asset] == nil {
			s.Choices[conflicts.Asset] = map[string]int{}
		}
		picked, unknown := 0, slices.Clone(opts.Keys)
		for _, c := range conflicts.List {
			if len(opts.Keys) > 0 && !slices.Contains(opts.Keys, c.Key) || opts.From != "" && !c.Edited {
				continue
			}
			picked, unknown = picked+1, slices.DeleteFunc(unknown, func(key string) bool { return key == c.Key })
			switch _, shown := slices.BinarySearch(s.Shown[conflicts.Asset], c.ID); {
			case changed[c.Key]:
				return fmt.Errorf("row %s of %s has changed since you were shown it, and %s would undo that; write the rows again with 'firn conflicts -o FILE', and correct those",
					c.Key, conflicts.Asset, opts.From)
			case opts.From != "":
				s.Choices[conflicts.Asset][c.RowID] = side
			case shown:
				s.Choices[conflicts.Asset][c.ID] = side
			}
		}
		switch {
		case picked == 0 && opts.From != "":
			return fmt.Errorf("%s has no row with the key and the columns of a conflict; choose with --ours or --theirs", opts.From)
		case len(unknown) > 0:
			return fmt.Errorf("%s has no conflict with the key %s that this can resolve; 'firn conflicts' lists them", conflicts.Asset, unknown[0])
		}
	}
	return nil
}

// addEdited saves a copy of a file of corrected rows. It then finds the asset's conflicts again, to learn
// which of them the file has rows for.
func (p *Project) addEdited(ctx context.Context, s *stoppedCommand, asset, file string) ([]*Conflicts, error) {
	dir, err := os.MkdirTemp(p.stoppedPath("."), "edited-")
	if err != nil {
		return nil, err
	}
	if _, err := worktree.CopyDataset(ctx, file, dir); err != nil {
		return nil, err
	}
	if s.Edited == nil {
		s.Edited = map[string][]string{}
	}
	s.Edited[asset] = append(s.Edited[asset], path.Join(filepath.Base(dir), filepath.Base(file)))
	all, err := p.conflictsOf(ctx, s)
	if err != nil {
		return nil, err
	}
	return PickAsset(all, asset)
}

// Abort forgets the command that met conflicts, and the choices made for it. It changes no file or version.
func (p *Project) Abort() error {
	if !disk.IsDir(p.stoppedPath(".")) {
		return ErrNoMerge
	}
	return os.RemoveAll(p.stoppedPath("."))
}

// RevertOptions adjust [Project.Revert].
type RevertOptions struct {
	// Message is by default "Revert" and the version's number.
	Message string
	// WholeRows makes any later edit of a row that the version changed a conflict.
	WholeRows bool
	// OutsideCommits also undoes what other engines committed between the version and the one before it.
	OutsideCommits bool
	DryRun         bool
}

// Revert makes a version that undoes the changes of one version, and keeps those of the later ones.
// It leaves the working files alone. It fails with [*Conflicts] where a later version changed the same cells.
func (p *Project) Revert(ctx context.Context, id, version string, opts RevertOptions) (*Outcome, error) {
	outcome, err := p.revert(ctx, id, version, opts, worktree.Merging{DryRun: opts.DryRun})
	if opts.DryRun {
		return outcome, err
	}
	return outcome, p.updateStopped(stoppedCommand{Revert: &opts, Collection: id, Version: version}, nil, err)
}

func (p *Project) revert(ctx context.Context, id, version string, opts RevertOptions, merging worktree.Merging) (*Outcome, error) {
	f, err := p.folder(ctx, id)
	if err != nil {
		return nil, err
	}
	f.Tree.Merging = merging
	return f.Revert(ctx, version, collection.MergeOptions{Message: opts.Message, WholeRows: opts.WholeRows, OutsideCommits: opts.OutsideCommits, DryRun: opts.DryRun})
}

// retryIfOvertaken runs work again whenever another folder commits a change to the same assets first. Each retry means that
// one other writer has finished, so the limit is reached only if more folders than that write at once.
func retryIfOvertaken(ctx context.Context, work func() error) (err error) {
	const maxAttempts = 64
	for range maxAttempts {
		if err = work(); !errors.Is(err, worktree.ErrOvertaken) || ctx.Err() != nil {
			break
		}
	}
	return err
}
