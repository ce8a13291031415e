package migrate

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"time"

	"github.com/apache/iceberg-go/catalog"
	"github.com/apache/iceberg-go/table"

	"github.com/firn/firn/change"
)

// Runner applies one namespace's migrations to a catalog. It keeps no state between calls, and is
// safe for concurrent use.
type Runner struct {
	cat              catalog.Catalog
	fsys             fs.FS
	namespace        string
	historyNamespace string
	onResult         func(Result)
	onNotice         func(string)
	onDrift          func([]Drift)
	onProgress       func(stage string, done, total int64)
}

// Option adjusts a [Runner].
type Option func(*Runner)

// WithHistoryNamespace keeps the history table in a namespace other than [DefaultHistoryNamespace].
func WithHistoryNamespace(namespace string) Option {
	return func(r *Runner) { r.historyNamespace = namespace }
}

// WithResults calls report as each migration ends, so that a long run can be followed.
func WithResults(report func(Result)) Option { return func(r *Runner) { r.onResult = report } }

// WithNotices calls notice when a run waits for another runner, or repairs what a crash left.
func WithNotices(notice func(string)) Option { return func(r *Runner) { r.onNotice = notice } }

// WithDrift calls report at the end of each plan, migration run or rollback, with the drift that it leaves.
func WithDrift(report func([]Drift)) Option { return func(r *Runner) { r.onDrift = report } }

// WithProgress calls report, perhaps concurrently, with the bytes that a step has rewritten.
func WithProgress(report func(stage string, done, total int64)) Option {
	return func(r *Runner) { r.onProgress = report }
}

// New returns a runner for the migrations in fsys, which is the migrations folder. If that has a subfolder
// named after the namespace, only the subfolder is read.
// A nested namespace is written with dots. Nothing is read until a method is called.
func New(cat catalog.Catalog, fsys fs.FS, namespace string, options ...Option) (*Runner, error) {
	r := &Runner{
		cat: cat, fsys: fsys, namespace: namespace, historyNamespace: DefaultHistoryNamespace,
		onResult: func(Result) {}, onNotice: func(string) {}, onProgress: func(string, int64, int64) {},
	}
	for _, option := range options {
		option(r)
	}
	if cat == nil {
		return nil, errors.New("a runner needs a catalog")
	}
	for _, name := range []string{r.namespace, r.historyNamespace} {
		if slices.Contains(strings.Split(name, "."), "") {
			return nil, fmt.Errorf("%w: %q is not a namespace; write one like sales or sales.eu", catalog.ErrInvalidIdentifier, name)
		}
	}
	return r, nil
}

// Namespace returns the namespace that the runner applies migrations to.
func (r *Runner) Namespace() string { return r.namespace }

// Qualify returns the identifier of a table. A name with a dot has its own namespace.
func Qualify(namespace, name string) table.Identifier {
	return strings.Split(qualified(namespace, name), ".")
}

func qualified(namespace, name string) string {
	if strings.Contains(name, ".") {
		return name
	}
	return namespace + "." + name
}

func (r *Runner) history() *migrationLog {
	return &migrationLog{cat: r.cat, ident: Qualify(r.historyNamespace, historyTable), namespace: r.namespace}
}

// Result is what one migration did, or in a dry run would do.
type Result struct {
	Version     string    `json:"version"`
	Description string    `json:"description"`
	Path        string    `json:"path"`
	Direction   Direction `json:"direction"`
	// Risk is the worst among the steps that change something.
	Risk  change.Risk `json:"risk"`
	Steps []Step      `json:"steps"`
	// Versions maps each collection that the migration changed to its new version.
	Versions map[string]string `json:"collection_versions,omitempty"`
	Output   []string          `json:"output,omitempty"` // from print
	Warnings []string          `json:"warnings,omitempty"`
	Duration time.Duration     `json:"-"`
	// Failed is set on the last result of a run that stopped there. Its steps were not committed.
	Failed bool `json:"failed,omitempty"`
}

// Step is one change to one table.
type Step struct {
	Table       string      `json:"table"`
	Description string      `json:"description"`
	Risk        change.Risk `json:"risk"`
	// Skipped says why the step changed nothing. It is empty if it did change something.
	Skipped string `json:"skipped,omitempty"`
	// RewrittenFiles and RewrittenBytes measure the data files that the step replaces.
	RewrittenFiles int   `json:"rewritten_files,omitempty"`
	RewrittenBytes int64 `json:"rewritten_bytes,omitempty"`
}
