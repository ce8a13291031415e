package project

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/firn/firn/change"
	"github.com/firn/firn/collection"
	"github.com/firn/firn/internal/iceberg/storage"
	"github.com/firn/firn/internal/publish/stac"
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
	// Deep reads every stored file, where otherwise only its presence and size are checked.
	Deep bool
	// Fix rewrites what can be derived from the collections: their STAC.
	Fix bool
}

// Checked is the outcome of [Project.Check].
type Checked struct {
	Collections int
	// Findings are what is still wrong, and Fixed what was.
	Findings, Fixed []Finding
}

// Check compares each collection with its stored files, its contract and its STAC.
func (p *Project) Check(ctx context.Context, opts CheckOptions) (*Checked, error) {
	backend, err := p.Backend(ctx)
	if err != nil {
		return nil, err
	}
	ids := []string{opts.Collection}
	if opts.Collection == "" {
		ids, err = backend.Collections(ctx)
	} else {
		_, err = p.Current(ctx, opts.Collection)
	}
	if err != nil {
		return nil, err
	}
	found, err := forEach(ctx, ids, func(ctx context.Context, id string) ([]Finding, error) {
		return p.checkCollection(ctx, id, opts)
	})
	if err != nil {
		return nil, err
	}
	checked := &Checked{Collections: len(ids)}
	for i, findings := range found {
		fix := opts.Fix && slices.ContainsFunc(findings, func(f Finding) bool { return f.Fixable })
		if fix {
			if err := p.UpdateSTAC(ctx, ids[i]); err != nil {
				return nil, err
			}
		}
		for _, finding := range findings {
			if fix && finding.Fixable {
				checked.Fixed = append(checked.Fixed, finding)
			} else if finding.Code != "stac-invalid" || !slices.ContainsFunc(checked.Findings, finding.sameFile) { // catalogs are shared
				checked.Findings = append(checked.Findings, finding)
			}
		}
	}
	if opts.Collection == "" {
		orphans, err := p.checkOrphans(".", ids)
		if err != nil {
			return nil, err
		}
		checked.Findings = append(checked.Findings, orphans...)
	}
	return checked, nil
}

func (p *Project) checkCollection(ctx context.Context, id string, opts CheckOptions) ([]Finding, error) {
	f, err := p.openFolder(ctx, id)
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	if err != nil {
		return []Finding{{Code: "collection-unreadable", Severity: Error, Object: id, Message: err.Error()}}, nil
	}
	findings, err := f.checkData(ctx, opts.Deep)
	if err != nil {
		return nil, err
	}
	var stale []Finding
	// Others add to a shared catalog, and a folder need not describe the collections that it never held.
	if opts.Fix || !f.shared || p.isCollection(id) || len(f.notes.STAC) > 0 {
		stale = f.checkSTAC()
	}
	if len(stale) > 0 { // a writer may be between its commit and its STAC, so look again once it is done
		_ = p.locked(ctx, func() error {
			again, err := p.openFolder(ctx, id)
			if err == nil {
				stale = again.checkSTAC()
			}
			return err
		})
	}
	findings = slices.Concat(findings, f.checkOrigin(), f.checkContract(), stale)
	for i := range findings {
		findings[i].Object = id
	}
	return findings, nil
}

func (f *folder) checkData(ctx context.Context, deep bool) (findings []Finding, err error) {
	tables, ok := f.p.backend.(*collection.Iceberg)
	if !ok {
		return f.checkWorkingFiles(ctx, deep)
	}
	problems, err := tables.Verify(ctx, f.id, deep)
	for _, problem := range problems {
		location := storage.MaskURI(problem.Location)
		if rel, inside := storage.Within(storage.LocalLocation(f.p.Root), problem.Location); inside {
			location = rel
		}
		findings = append(findings, Finding{Code: "data-" + string(problem.Kind), Severity: Error, Path: location, Message: problem.Text})
	}
	return findings, err
}

// checkWorkingFiles is for the file backend, whose working files are its only data.
func (f *folder) checkWorkingFiles(ctx context.Context, deep bool) (findings []Finding, err error) {
	if deep {
		clear(f.notes.Files)
	}
	files, err := f.judgeAll(ctx, f.known())
	for _, w := range files {
		finding := Finding{Severity: Error, Path: path.Join(f.id, w.Path)}
		switch {
		case isGenerated(f.path(w.Path)):
			continue
		case w.State == Deleted:
			finding.Code, finding.Message = "data-missing", "the file is missing; put it back, or run 'firn rm --force'"
		case w.State == Modified:
			finding.Code, finding.Message = "data-changed", "the file is not what version "+f.view.Version.Number+" recorded; put it back, or run 'firn add'"
		default:
			continue
		}
		findings = append(findings, finding)
	}
	return findings, err
}

// checkOrigin reports rows that Firn did not write.
func (f *folder) checkOrigin() (findings []Finding) {
	number := f.view.Version.Number
	if f.view.FromPortolan {
		findings = append(findings, Finding{Code: "portolan-rows", Severity: Warning, Message: fmt.Sprintf(
			"Portolan wrote version %s, so its rows do not name their files and may be repeated; 'firn add %s' rebuilds them", number, f.id)})
	}
	if f.view.Drifted {
		findings = append(findings, Finding{Code: "outside-commit", Severity: Warning, Message: fmt.Sprintf(
			"another engine has changed the table since %s; record that with 'firn version bump', or undo it with 'firn version rollback %s %s --force'", number, f.id, number)})
	}
	return findings
}

func (f *folder) checkContract() (findings []Finding) {
	file := f.p.Setting(contractSetting, f.id).Value
	contract, err := f.p.contract(f.id)
	var problems []string
	if contract != nil && f.view.Schema != nil && f.view.Schema.NumFields() > 0 {
		problems, err = (&change.Contract{Strict: contract.Strict, Columns: contract.Columns}).Check(change.Shape{Schema: f.view.Schema})
	}
	if err != nil {
		return []Finding{{Code: "contract-invalid", Severity: Error, Path: file, Message: err.Error()}}
	}
	for _, problem := range problems {
		findings = append(findings, Finding{Code: "contract-drift", Severity: Error, Path: file, Message: problem})
	}
	return findings
}

func (f *folder) checkSTAC() (findings []Finding) {
	documents, err := f.p.documents(f.view, f.notes.STAC, stacOptions{})
	if invalid, ok := errors.AsType[*STACError](err); ok {
		return []Finding{{Code: "stac-invalid", Severity: Error, Path: invalid.File, Message: err.Error()}}
	} else if err != nil {
		return []Finding{{Code: "metadata-invalid", Severity: Error, Message: err.Error()}}
	}
	for _, d := range documents {
		finding := Finding{Code: "stac-stale", Severity: Error, Path: d.file, Fixable: true}
		switch differing := d.differences(); {
		case len(differing) == 0:
			continue
		case !isFile(f.p.path(d.file)):
			finding.Code, finding.Message = "stac-missing", "the file is missing"
		case len(differing) == 1 && stac.IsRougherExtent(d.old, d.new):
			finding.Severity, finding.Message = Warning, "its extent is less exact than Firn can now give"
		default:
			finding.Message = fmt.Sprintf("it disagrees with version %s about %s", f.view.Version.Number, strings.Join(differing, ", "))
		}
		findings = append(findings, finding)
	}
	return findings
}

// checkOrphans finds the collections that STAC lists under a folder and that have no version.
func (p *Project) checkOrphans(dir string, ids []string) (findings []Finding, err error) {
	doc, err := p.readSTAC(path.Join(dir, catalogFile))
	if invalid, ok := errors.AsType[*STACError](err); ok && len(ids) == 0 { // else a collection has reported it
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
		case id == dir || !within(id, dir) || strings.HasPrefix(id, "..") || slices.Contains(ids, id) && path.Base(file) != catalogFile:
		case path.Base(file) == catalogFile:
			more, err := p.checkOrphans(id, ids)
			if err != nil {
				return nil, err
			}
			findings = append(findings, more...)
		case path.Base(file) == stac.CollectionFile:
			findings = append(findings, Finding{Code: "stac-orphan", Severity: Warning, Object: id, Path: file,
				Message: "STAC lists this collection, but it has no version; add its files, or remove the link from " + path.Join(dir, catalogFile)})
		}
	}
	return findings, nil
}
