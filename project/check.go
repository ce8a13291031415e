package project

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/firn/firn/change"
	"github.com/firn/firn/internal/disk"
	"github.com/firn/firn/internal/iceberg/storage"
	"github.com/firn/firn/internal/publish/stac"
	"github.com/firn/firn/internal/settings"
	"github.com/firn/firn/internal/worktree"
)

// Severity says whether a finding fails the check.
type Severity string

// A warning fails only a strict check.
const (
	Error   Severity = "error"
	Warning Severity = "warning"
)

// Finding is one thing that is wrong with a project.
type Finding struct {
	// Code names the kind of finding, and stays the same from release to release.
	Code     string   `json:"code"`
	Severity Severity `json:"severity"`
	// Object is the collection, table or migration concerned.
	Object string `json:"object_id"`
	// Path is the file concerned, from the root where it is inside the project.
	Path    string `json:"path"`
	Message string `json:"message"`
	Fixable bool   `json:"auto_fixable"`
	// Details holds what a program may want besides the message.
	Details any `json:"details,omitempty"`
}

func (f Finding) sameFile(other Finding) bool { return f.Path == other.Path }

// CheckOptions adjust [Project.Check].
type CheckOptions struct {
	// Collection limits the check to one.
	Collection string
	// Deep reads every stored file. By default only its presence and size are checked.
	Deep bool
	// Fix rewrites the STAC files that are missing or out of date.
	Fix bool
}

// Checked is the outcome of [Project.Check].
type Checked struct {
	Collections int
	// Findings lists the problems that remain, and Fixed lists those that were repaired.
	Findings, Fixed []Finding
}

// Check compares each collection with its stored files, its working files, its contract and its STAC.
func (p *Project) Check(ctx context.Context, opts CheckOptions) (*Checked, error) {
	tree, err := p.tree(ctx)
	if err != nil {
		return nil, err
	}
	ids := []string{opts.Collection}
	if opts.Collection == "" {
		ids, err = tree.Backend.Collections(ctx)
	} else {
		_, err = p.Current(ctx, opts.Collection)
	}
	if err != nil {
		return nil, err
	}
	found, err := worktree.ForEach(ctx, ids, func(ctx context.Context, id string) ([]Finding, error) { return checkCollection(ctx, tree, id, opts) })
	if err != nil {
		return nil, err
	}
	checked := &Checked{Collections: len(ids)}
	for i, findings := range found {
		fix := opts.Fix && slices.ContainsFunc(findings, func(f Finding) bool { return f.Fixable })
		if fix {
			if err := tree.Update(ctx, ids[i], worktree.STACOptions{}, nil); err != nil {
				return nil, err
			}
		}
		for _, finding := range findings {
			if fix && finding.Fixable {
				checked.Fixed = append(checked.Fixed, finding)
			} else if finding.Code != "stac-invalid" || !slices.ContainsFunc(checked.Findings, finding.sameFile) { // collections share a catalog.json, so report it once
				checked.Findings = append(checked.Findings, finding)
			}
		}
	}
	if opts.Collection != "" {
		return checked, nil
	}
	orphans, err := checkOrphans(ctx, tree, ".", ids)
	if err != nil {
		return nil, err
	}
	untracked, err := checkUnadded(ctx, tree, ids)
	checked.Findings = slices.Concat(checked.Findings, orphans, untracked, checkGit(ctx, tree))
	return checked, err
}

func checkCollection(ctx context.Context, tree *worktree.Tree, id string, opts CheckOptions) ([]Finding, error) {
	f, err := tree.Open(ctx, id)
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	if err != nil {
		return []Finding{{Code: "collection-unreadable", Severity: Error, Object: id, Message: err.Error()}}, nil
	}
	stored, err := checkStoredFiles(ctx, f, opts.Deep)
	if err != nil {
		return nil, err
	}
	working, err := checkWorkingFiles(ctx, f, opts.Deep)
	if err != nil {
		return nil, err
	}
	var stale []Finding
	// A shared catalog may hold other people's collections. This folder needs no STAC for those that it never had.
	if f.CheckHistory() == nil && (opts.Fix || tree.IsCollection(f.Dir) || len(f.Index.STAC)+len(f.Index.Entries) > 0) {
		stale = checkSTAC(f)
	}
	if len(stale) > 0 { // a writer may be between its commit and its STAC, so look again once it is done
		_ = tree.Locked(ctx, func() error {
			again, err := tree.Open(ctx, id)
			if err == nil {
				stale = checkSTAC(again)
			}
			return err
		})
	}
	findings := slices.Concat(stored, working, checkOrigin(f), checkContract(f), stale)
	for i := range findings {
		findings[i].Object = id
	}
	return findings, nil
}

func checkStoredFiles(ctx context.Context, f *worktree.Folder, deep bool) (findings []Finding, err error) {
	problems, err := f.Tree.Backend.Verify(ctx, f.ID, deep)
	for _, problem := range problems {
		location := storage.MaskURI(problem.Location)
		if rel, inside := storage.Within(storage.LocalLocation(f.Tree.Root), problem.Location); inside {
			location = rel
		}
		findings = append(findings, Finding{Code: "data-" + string(problem.Kind), Severity: Error, Path: location, Message: problem.Text})
	}
	return findings, err
}

// checkOrigin reports a history that is in another catalog, and rows that Firn did not write.
func checkOrigin(f *worktree.Folder) (findings []Finding) {
	number := f.View.Version.Number
	if err := f.CheckHistory(); err != nil {
		findings = append(findings, Finding{Code: "history-elsewhere", Severity: Warning, Path: f.Dir, Message: err.Error()})
	}
	if f.View.FromPortolan {
		findings = append(findings, Finding{Code: "portolan-rows", Severity: Warning, Message: fmt.Sprintf(
			"Portolan wrote version %s, so its rows do not name their files and may be repeated; 'firn add %s' rebuilds them", number, f.ID)})
	}
	if f.View.Drifted {
		findings = append(findings, Finding{Code: "outside-commit", Severity: Warning, Message: fmt.Sprintf(
			"another engine has changed the table since %s; record that with 'firn version bump', or undo it with 'firn version rollback %s %s --force'", number, f.ID, number)})
	}
	return findings
}

func checkContract(f *worktree.Folder) (findings []Finding) {
	file := f.Tree.Settings.Get(settings.Contract, f.ID).Value
	contract, err := f.Tree.Settings.Contract(f.ID)
	var problems []string
	if contract != nil && f.View.Schema != nil && f.View.Schema.NumFields() > 0 {
		problems, err = (&change.Contract{Strict: contract.Strict, Columns: contract.Columns}).Check(change.Shape{Schema: f.View.Schema})
	}
	if err != nil {
		return []Finding{{Code: "contract-invalid", Severity: Error, Path: file, Message: err.Error()}}
	}
	for _, problem := range problems {
		findings = append(findings, Finding{Code: "contract-drift", Severity: Error, Path: file, Message: problem})
	}
	return findings
}

func checkSTAC(f *worktree.Folder) (findings []Finding) {
	documents, err := f.Tree.Documents(f.View, f.Index.STAC, worktree.STACOptions{})
	if invalid, ok := errors.AsType[*STACError](err); ok {
		return []Finding{{Code: "stac-invalid", Severity: Error, Path: invalid.File, Message: err.Error()}}
	} else if err != nil {
		return []Finding{{Code: "metadata-invalid", Severity: Error, Message: err.Error()}}
	}
	for _, d := range documents {
		finding := Finding{Code: "stac-stale", Severity: Error, Path: d.File, Fixable: true}
		switch differing := d.Differences(); {
		case len(differing) == 0:
			continue
		case !disk.IsFile(f.Tree.Path(d.File)):
			finding.Code, finding.Message = "stac-missing", "the file is missing"
		case len(differing) == 1 && stac.IsRougherExtent(d.Old, d.New):
			finding.Severity, finding.Message = Warning, "its extent is less exact than Firn can now give"
		default:
			finding.Message = fmt.Sprintf("it disagrees with version %s about %s", f.View.Version.Number, strings.Join(differing, ", "))
		}
		findings = append(findings, finding)
	}
	return findings
}

// checkOrphans finds the collections that STAC lists under a folder and that have no version.
func checkOrphans(ctx context.Context, tree *worktree.Tree, dir string, ids []string) (findings []Finding, err error) {
	doc, err := tree.ReadSTAC(path.Join(dir, stac.CatalogFile))
	if invalid, ok := errors.AsType[*STACError](err); ok && len(ids) == 0 { // otherwise the check of a collection has reported it
		return []Finding{{Code: "stac-invalid", Severity: Error, Path: invalid.File, Message: err.Error()}}, nil
	} else if ok {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	for _, child := range stac.Linked(doc, "child") {
		file := path.Join(dir, child)
		id := path.Dir(file)
		switch {
		case id == dir || !worktree.Within(id, dir) || strings.HasPrefix(id, "..") || slices.Contains(ids, worktree.ID(id)) && path.Base(file) != stac.CatalogFile:
		case path.Base(file) == stac.CatalogFile:
			more, err := checkOrphans(ctx, tree, id, ids)
			if err != nil {
				return nil, err
			}
			findings = append(findings, more...)
		case path.Base(file) == stac.CollectionFile:
			if f, err := tree.Open(ctx, worktree.ID(id)); err == nil && f.OtherBranches != nil && len(f.OtherBranches.Branches) > 0 {
				continue
			}
			findings = append(findings, Finding{Code: "stac-orphan", Severity: Warning, Object: worktree.ID(id), Path: file,
				Message: "STAC lists this collection, but it has no version; add its files, or remove the link from " + path.Join(dir, stac.CatalogFile)})
		}
	}
	return findings, nil
}
