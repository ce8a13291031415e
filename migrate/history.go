package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"time"

	"github.com/apache/iceberg-go/catalog"
	"github.com/apache/iceberg-go/table"

	"github.com/firn/firn/internal/iceberg/lake"
	"github.com/firn/firn/internal/iceberg/storage"
)

const (
	// DefaultHistoryNamespace holds the history table, unless [WithHistoryNamespace] names another.
	DefaultHistoryNamespace = "_iceberg_ops"
	historyTable            = "migration_history"
	timeLayout              = "2006-01-02T15:04:05.000000+00:00"
	maxErrorLength          = 2000
)

// State is the state of a version.
type State string

// The states. Pending is never stored.
const (
	Pending    State = "pending"
	Applied    State = "applied"
	RolledBack State = "rolled_back"
	Failed     State = "failed"
)

// Entry is one row of history: an attempt, a stamp or a rollback. In rows that iceberg-ops wrote, the fields after
// Error are empty.
type Entry struct {
	Version     string `json:"version"`
	Namespace   string `json:"namespace"`
	Description string `json:"description"`
	// AppliedAt is a UTC time in RFC 3339. A version's current state is that of its row whose AppliedAt sorts last.
	AppliedAt string `json:"applied_at"`
	Status    State  `json:"status"`
	Error     string `json:"error,omitempty"`
	// Action is "upgrade", "downgrade", "stamp", "accept" or "accept-drift".
	Action     string `json:"action,omitempty"`
	Checksum   string `json:"checksum,omitempty"`
	AppliedBy  string `json:"applied_by,omitempty"`
	DurationMS int64  `json:"duration_ms,omitempty"`
}

// row is an entry as stored, with its [undoRecord] as JSON.
type row struct {
	Entry
	Undo string `json:"undo,omitempty"`
}

// migrationLog is one namespace's part of the history table, as last read or written.
type migrationLog struct {
	cat       catalog.Catalog
	ident     table.Identifier
	namespace string

	table  *table.Table // nil until someone writes
	rows   []row
	others []row // of the other namespaces, as last read
	latest map[string]row
	runs   map[stateKey]row // see lastRun
	tail   *tail            // nil until needed
}

// loadTable reads the table's metadata, and no rows.
func (h *migrationLog) loadTable(ctx context.Context) error {
	tbl, err := lake.Load(ctx, h.cat, h.ident)
	if err != nil && !errors.Is(err, catalog.ErrNoSuchTable) {
		return fmt.Errorf("read migration history: %w", err)
	}
	h.table, h.tail = tbl, nil
	return nil
}

// load reads the table and its rows. It starts again if an active runner has deleted the old files in the meantime.
func (h *migrationLog) load(ctx context.Context) error {
	for stale := ""; ; stale = h.table.MetadataLocation() {
		if err := h.loadTable(ctx); err != nil {
			return err
		}
		err := h.loadRows(ctx)
		if !errors.Is(err, fs.ErrNotExist) || h.table.MetadataLocation() == stale {
			return err
		}
	}
}

func (h *migrationLog) loadRows(ctx context.Context) error {
	h.rows, h.others, h.latest, h.runs = nil, nil, map[string]row{}, map[stateKey]row{}
	if h.table == nil {
		return nil
	}
	rows, err := readRows(ctx, h.table, nil)
	if err != nil {
		return fmt.Errorf("read migration history: %w", err)
	}
	for _, r := range rows {
		if r.Namespace == h.namespace {
			h.note(r)
		} else {
			h.others = append(h.others, r)
		}
	}
	return nil
}

// note adds rows to the copy in memory.
func (h *migrationLog) note(rows ...row) {
	for _, r := range rows {
		h.rows = append(h.rows, r)
		if r.AppliedAt >= h.latest[r.Version].AppliedAt {
			h.latest[r.Version] = r
		}
		if key := (stateKey{r.Version, r.Status}); r.Action != actionAccept && r.Action != actionAcceptDrift && r.AppliedAt >= h.runs[key].AppliedAt {
			h.runs[key] = r
		}
	}
}

type stateKey struct {
	version string
	state   State
}

// lastRun returns the row of the last run or stamp that left a version in a state. It is zero if none did.
func (h *migrationLog) lastRun(version string, state State) row {
	return h.runs[stateKey{version, state}]
}

func (h *migrationLog) property(key string) string {
	if h.table == nil {
		return ""
	}
	return h.table.Properties()[key]
}

// newRow starts a row that sorts after the version's other rows, even if their writer's clock was ahead.
func (h *migrationLog) newRow(f *migrationFile, status State, action string) row {
	now := time.Now()
	if last, err := time.Parse(time.RFC3339Nano, h.latest[f.Version].AppliedAt); err == nil && now.Before(last.Add(time.Microsecond)) {
		now = last.Add(time.Microsecond)
	}
	return row{Entry: Entry{
		Version: f.Version, Namespace: h.namespace, Description: f.Description, AppliedAt: now.UTC().Format(timeLayout),
		Status: status, Action: action, Checksum: f.Checksum, AppliedBy: whoami(),
	}}
}

// errorText formats an error for the history table.
func errorText(err error) string {
	words := strings.Split(err.Error(), " ")
	for i, word := range words {
		words[i] = storage.MaskURI(word)
	}
	text := []rune("MigrationError: " + strings.Join(words, " "))
	return string(text[:min(len(text), maxErrorLength)])
}

// History returns the latest row of each version, in ascending order of version. If attempts is true, it returns
// every row, oldest first. It reads no migration file.
func (r *Runner) History(ctx context.Context, attempts bool) ([]Entry, error) {
	h := r.history()
	if err := h.load(ctx); err != nil {
		return nil, err
	}
	if _, err := h.readStates(ctx); err != nil {
		return nil, err
	}
	entries := []Entry{}
	if attempts {
		for _, row := range h.rows {
			entries = append(entries, row.Entry)
		}
		slices.SortFunc(entries, func(a, b Entry) int {
			return cmp.Or(strings.Compare(a.AppliedAt, b.AppliedAt), strings.Compare(a.Version, b.Version))
		})
		return entries, nil
	}
	for _, row := range h.latest {
		entries = append(entries, row.Entry)
	}
	slices.SortFunc(entries, func(a, b Entry) int { return strings.Compare(a.Version, b.Version) })
	return entries, nil
}
