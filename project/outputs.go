package project

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
)

// CheckOutput fails with [ErrUnrecorded] if writing over a file would lose the only copy of a
// collection's data, or one of the project's own files.
func (p *Project) CheckOutput(ctx context.Context, file string) error {
	rel, err := p.relative(file)
	if err != nil || !isFile(file) {
		return nil
	}
	refusal := fmt.Errorf("%s %w; write somewhere else, or replace it with --force", rel, ErrUnrecorded)
	if within(rel, privateDir) || isDescription(rel) {
		return refusal
	}
	place := p.locate(rel, mayHaveRows(file), nil)
	if !p.isCollection(place.id) {
		return nil
	}
	f, err := p.openFolder(ctx, place.id)
	if err != nil {
		return err
	}
	w, err := f.judge(ctx, place.key)
	if err == nil && (w.State == Modified || w.State == Untracked || f.solo && w.State == Tracked) {
		return refusal
	}
	return err
}

// NoteOutput records that a file is Firn's own output, such as an export. If it is inside the
// project, adding its folder then leaves it out, rather than counting its rows twice.
func (p *Project) NoteOutput(ctx context.Context, file string) error {
	rel, err := p.relative(file)
	if err != nil || path.Dir(rel) == "." {
		return nil
	}
	f := p.locate(rel, mayHaveRows(file), nil)
	return p.locked(ctx, func() error {
		return p.editNotes(f.id, func(n *notes) {
			noted := n.Files[f.key]
			noted.Ignored = true
			n.Files[f.key] = noted
		})
	})
}

const (
	markedBytes = 64 << 10
	mostExports = 100
)

// exportMark is an export's size and a digest of its start. One of the whole would cost more than the export.
type exportMark struct {
	Size  int64  `json:"size"`
	Start string `json:"start"`
}

// marker works out the mark of what is written to it.
type marker struct {
	size  int64
	start []byte
}

func (m *marker) Write(data []byte) (int, error) {
	m.size, m.start = m.size+int64(len(data)), append(m.start, data[:min(len(data), markedBytes-len(m.start))]...)
	return len(data), nil
}

func (m *marker) mark() exportMark {
	sum := sha256.Sum256(m.start)
	return exportMark{m.size, fmt.Sprintf("%x", sum[:8])}
}

// WriteExport has write put rows of a collection into out, and remembers the result. If that file
// later turns up in the collection's folder, under any name, it counts as [Ignored].
func (p *Project) WriteExport(ctx context.Context, id string, out io.Writer, write func(io.Writer) error) error {
	var m marker
	if err := write(io.MultiWriter(out, &m)); err != nil {
		return err
	}
	mark := m.mark()
	_ = p.locked(ctx, func() error { // a read-only project can be exported from
		return p.editNotes(id, func(n *notes) {
			if !slices.Contains(n.Exports, mark) {
				n.Exports = append(n.Exports[max(0, len(n.Exports)+1-mostExports):], mark)
			}
		})
	})
	return nil
}

// isExport reports whether a working file is one that [Project.WriteExport] wrote.
func (f *folder) isExport(file string) bool {
	if len(f.notes.Exports) == 0 {
		return false
	}
	info, err := os.Stat(f.path(file))
	if err != nil || !slices.ContainsFunc(f.notes.Exports, func(e exportMark) bool { return e.Size == info.Size() }) {
		return false
	}
	return slices.Contains(f.notes.Exports, (&marker{info.Size(), startOf(f.path(file), markedBytes)}).mark())
}
