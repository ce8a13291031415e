package migrate

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/iceberg-go/catalog"

	"github.com/firn/firn/change"
	"github.com/firn/firn/internal/iceberg/lake"
	"github.com/firn/firn/internal/suggest"
)

const maxOutputLines = 1000

// session is one attempt at one migration: what its ctx has staged.
type session struct {
	*run
	ctx    context.Context
	file   *migrationFile
	budget budget
	isHook bool
	// grouped is set if the migration will be committed together with others.
	grouped bool
	// stamping is set if steps only record the columns and properties that they name, and change nothing.
	stamping bool
	mark     string // goes into each table that the session commits to

	tables     []*stagedTable // in order of first use; a name comes twice if it was dropped and made again
	result     *Result
	undo       *undoRecord
	upgrade    *undoRecord // in a downgrade, the record of what is being undone
	rolledBack *undoRecord // in an upgrade, the record of its last rollback, once it is needed
	losses     []string
	rewritten  []*rewrittenFile // those that its commit names

	committed []string // tables that have this migration's changes already
	resumed   *intent
}

// resume keeps what an earlier attempt recorded about the tables that it reached. Steps on them
// are skipped, unless the file has changed since.
func (s *session) resume(earlier row, tables []string) {
	records := earlier.undo().Tables
	for _, name := range tables {
		if record, ok := records[name]; ok {
			s.undo.put(name, record)
		}
	}
	if earlier.Checksum == s.file.Checksum {
		s.committed = append(s.committed, tables...)
	}
}

// stage calls the file's functions, and readies the tables for the commit.
func (s *session) stage(script *script, functions ...string) (err error) {
	defer func() {
		if err != nil {
			s.abort()
		}
	}()
	for _, name := range functions {
		if err := script.call(name, s); err != nil {
			return err
		}
	}
	if len(s.losses) > 0 && s.direction == Downgrade && !s.allowDataLoss {
		return fmt.Errorf("%w: %s; pass --allow-data-loss to go ahead", ErrDataLoss, strings.Join(s.losses, "; "))
	}
	s.result.Warnings = append(s.result.Warnings, s.losses...)
	for _, t := range s.tables {
		if err := t.prepareCommit(); err != nil {
			return err
		}
	}
	return nil
}

// uncommitted reports whether the next migration will start from what this one has only staged.
func (s *session) uncommitted() bool { return s.dry || s.grouped }

func (s *session) abort() {
	for _, txn := range s.txns() {
		txn.Abort(s.ctx)
	}
}

func (s *session) txns() []*lake.Txn {
	var txns []*lake.Txn
	for _, t := range s.tables {
		if t.txn != nil {
			txns = append(txns, t.txn)
		}
	}
	return txns
}

// lookup returns a table as staged so far. It need not exist.
func (s *session) lookup(name string) (*stagedTable, error) {
	name = qualified(s.namespace, name)
	for _, t := range slices.Backward(s.tables) {
		if t.name == name {
			return t, nil
		}
	}
	t := &stagedTable{session: s, name: name}
	if err := t.load(); err != nil {
		return nil, err
	}
	s.tables = append(s.tables, t)
	return t, nil
}

func (s *session) existing(name string) (*stagedTable, error) {
	t, err := s.lookup(name)
	if err != nil || t.exists() || t.committed {
		return t, err
	}
	ident := t.identifier()
	names, _ := s.listTables(strings.Join(catalog.NamespaceFromIdent(ident), ".")) // only for the hint
	return nil, fmt.Errorf("%w: %s%s", catalog.ErrNoSuchTable, t.name, suggest.Hint(catalog.TableNameFromIdent(ident), names))
}

// listTables returns the bare names of a namespace's tables, as staged.
func (s *session) listTables(namespace string) ([]string, error) {
	defer s.budget.pause()()
	exists := map[string]bool{}
	for ident, err := range s.cat.ListTables(s.ctx, strings.Split(namespace, ".")) {
		if errors.Is(err, catalog.ErrNoSuchNamespace) {
			break
		} else if err != nil {
			return nil, err
		}
		exists[namespace+"."+catalog.TableNameFromIdent(ident)] = true
	}
	for name, t := range s.run.tables {
		exists[name] = t.exists()
	}
	for _, t := range s.tables {
		exists[t.name] = t.exists()
	}
	var names []string
	for name, ok := range exists {
		if bare, inside := strings.CutPrefix(name, namespace+"."); ok && inside && !strings.Contains(bare, ".") {
			names = append(names, bare)
		}
	}
	slices.Sort(names)
	return names, nil
}

func (s *session) report(step Step) {
	if step.Skipped != "" {
		step.Risk = change.Safe
	}
	s.result.Steps = append(s.result.Steps, step)
	s.result.Risk = max(s.result.Risk, step.Risk)
}

func (s *session) warn(format string, args ...any) {
	s.result.Warnings = append(s.result.Warnings, fmt.Sprintf(format, args...))
}

func (s *session) print(text string) {
	switch lines := len(s.result.Output); {
	case lines < maxOutputLines:
		s.result.Output = append(s.result.Output, text)
	case lines == maxOutputLines:
		s.result.Output = append(s.result.Output, "(further output is left out)")
	}
}
