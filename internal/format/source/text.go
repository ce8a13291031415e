package source

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/ianaindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Text formats are read twice. The survey cuts the file into chunks of whole rows and finds the
// type of each column; the second pass turns the same chunks into batches.

const (
	ChunkBytes     = 1 << 20
	MaxTextColumns = 10_000
)

var (
	ErrEmptyFile = errors.New("the file is empty; export it again")
	ErrChanged   = errors.New("the file changed while it was being read; try again")
)

// LineError is a fault at a known line of a text file.
type LineError struct {
	Line int
	Err  error
}

func (e *LineError) Error() string { return fmt.Sprintf("line %d: %v", e.Line, e.Err) }
func (e *LineError) Unwrap() error { return e.Err }

func countLines(text []byte) int {
	if n := bytes.Count(text, []byte{'\n'}); n > 0 {
		return n
	}
	return bytes.Count(text, []byte{'\r'})
}

// Excerpt quotes the start of a value for a message.
func Excerpt(value []byte) string {
	const most = 40
	if utf8.RuneCount(value) > most {
		return fmt.Sprintf("%.*q...", most, value)
	}
	return fmt.Sprintf("%q", value)
}

// FreeName returns name, numbered if it is taken.
func FreeName(name string, taken func(string) bool) string {
	free := name
	for n := 2; taken(free); n++ {
		free = fmt.Sprintf("%s_%d", name, n)
	}
	return free
}

// EncodingNamed finds an encoding by its name on the web or at IANA. It is nil if there is none.
func EncodingNamed(name string) encoding.Encoding {
	found, err := htmlindex.Get(name)
	if err != nil {
		found, _ = ianaindex.IANA.Encoding(name)
	}
	return found
}

// UnknownEncoding is the error for a value of --encoding that names none.
func UnknownEncoding(name string) error {
	return fmt.Errorf("--encoding: no encoding is named %q; try one such as windows-1252, iso-8859-2 or shift_jis", name)
}

// decodeText reads the file as its byte order mark says, or else in the encoding that the user named, or else as UTF-8.
func decodeText(in *Input) io.Reader {
	var decoder transform.Transformer = transform.Nop // UTF-8 is checked later, where an error can name its line
	if named := EncodingNamed(in.Encoding); named != nil && named != unicode.UTF8 {
		decoder = named.NewDecoder()
	}
	size := in.Data.Size()
	file := bufio.NewReaderSize(io.NewSectionReader(in.Data, 0, size), int(min(size, BatchBytes)))
	return transform.NewReader(file, unicode.BOMOverride(decoder))
}

// textChunk is a run of whole rows.
type textChunk struct {
	Offset int64 // in the decoded text
	size   int
	Line   int // of its first byte
	Rows   int // set by the survey
}

// ErrorAt places err at text[offset], where text is the content of c.
func (c *textChunk) ErrorAt(text []byte, offset int, err error) error {
	return &LineError{c.Line + countLines(text[:min(offset, len(text))]), err}
}

// CheckZeros refuses whole rows that hold a block of zero bytes, or end in the start of one. A few may be in a value.
func (c *textChunk) CheckZeros(text []byte) error {
	at := bytes.Index(text, zeros[:])
	if at < 0 && bytes.HasSuffix(text, zeros[:1]) {
		at = len(text) - 1
	}
	if at >= 0 {
		return c.ErrorAt(text, at, Damaged("it has zero bytes in place of text"))
	}
	return nil
}

// CheckEncoding refuses what is not text in UTF-8.
func (c *textChunk) CheckEncoding(text []byte) error {
	if utf8.Valid(text) {
		return c.CheckZeros(text)
	}
	at := 0
	for {
		r, size := utf8.DecodeRune(text[at:])
		if r == utf8.RuneError && size == 1 {
			return c.ErrorAt(text, at, fmt.Errorf("the byte 0x%02X is not UTF-8, so the file has another encoding; "+
				"save it as UTF-8 (\"CSV UTF-8\" in Excel), or name that of a CSV file, as in --encoding windows-1252", text[at]))
		}
		at += size
	}
}

// TextWindow is the part of a file that has been read and not yet consumed.
type TextWindow struct {
	textChunk // where text starts
	Text      []byte
	AtEnd     bool // nothing follows text

	file    io.Reader
	spare   sync.Pool // of *[]byte, from chunks that are done
	initial int       // how much to read at a time
}

// NewTextWindow reads the start of a text file.
func NewTextWindow(in *Input) (*TextWindow, error) {
	if in.Encoding != "" && EncodingNamed(in.Encoding) == nil {
		return nil, UnknownEncoding(in.Encoding)
	}
	w := &TextWindow{textChunk: textChunk{Line: 1}, file: decodeText(in), initial: int(min(in.Data.Size()+1, ChunkBytes))}
	if err := w.Grow(); err != nil {
		return nil, err
	}
	if w.AtEnd && len(bytes.TrimSpace(w.Text)) == 0 {
		return nil, ErrEmptyFile
	}
	return w, nil
}

// Grow reads on, at least doubling the window so that scanning it again costs little in all.
func (w *TextWindow) Grow() error {
	have := len(w.Text)
	if have >= MaxFeatureBytes {
		return &LineError{w.Line, fmt.Errorf("a row starts here that never ends or is larger than %d MB; mend or split it", MaxFeatureBytes>>20)}
	}
	want := min(max(2*have, w.initial), MaxFeatureBytes)
	w.Text = slices.Grow(w.Text, want-have)
	// Not io.ReadFull: it reports the end of the file with the error that a broken download also gives.
	for len(w.Text) < want && !w.AtEnd {
		n, err := w.file.Read(w.Text[len(w.Text):want])
		w.Text = w.Text[:len(w.Text)+n]
		if w.AtEnd = err == io.EOF; err != nil && !w.AtEnd {
			return err
		}
	}
	return nil
}

// Skip consumes n bytes.
func (w *TextWindow) Skip(n int) {
	w.Offset += int64(n)
	w.Line += countLines(w.Text[:n])
	w.Text = w.Text[n:]
}

func (w *TextWindow) buffer() []byte {
	if spare, ok := w.spare.Get().(*[]byte); ok {
		return (*spare)[:0]
	}
	return nil
}

// recycle keeps a buffer for the next chunk, unless one huge row made it.
func (w *TextWindow) recycle(text []byte) {
	if cap(text) <= 4*ChunkBytes {
		w.spare.Put(&text)
	}
}

// LoadedChunk is a chunk with its content.
type LoadedChunk struct {
	*textChunk
	Text []byte
}

// Survey passes chunks to inspect on all cores, which returns how many rows each has.
// Cut says how many bytes at the start of the window are whole rows, and whether they are the last.
func (w *TextWindow) Survey(ctx context.Context, cut func() (n int, last bool), inspect func(LoadedChunk) (int, error)) (chunks []*textChunk, rows int64, err error) {
	err = InParallel(ctx, func(send func(LoadedChunk) error) error {
		for {
			n, last := cut()
			if n > 0 {
				chunk := LoadedChunk{&textChunk{Offset: w.Offset, size: n, Line: w.Line}, w.Text[:n]}
				chunks = append(chunks, chunk.textChunk)
				w.Skip(n)
				w.Text = append(w.buffer(), w.Text...)
				if err := send(chunk); err != nil {
					return err
				}
			}
			if last {
				return nil
			}
			if err := w.Grow(); err != nil {
				return err
			}
		}
	}, func(chunk LoadedChunk) (err error) {
		defer w.recycle(chunk.Text)
		if err := chunk.CheckEncoding(chunk.Text); err != nil {
			return err
		}
		chunk.Rows, err = inspect(chunk)
		return err
	})
	for _, chunk := range chunks {
		rows += int64(chunk.Rows)
	}
	return chunks, rows, err
}

// RereadText passes the chunks of a survey to convert on all cores.
func RereadText(ctx context.Context, in *Input, chunks []*textChunk, convert func(LoadedChunk) error) error {
	w := &TextWindow{file: decodeText(in)}
	return InParallel(ctx, func(send func(LoadedChunk) error) error {
		for _, chunk := range chunks {
			text := slices.Grow(w.buffer(), chunk.size)[:chunk.size]
			_, err := io.CopyN(io.Discard, w.file, chunk.Offset-w.Offset)
			if err == nil {
				_, err = io.ReadFull(w.file, text)
			}
			if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
				return ErrChanged
			} else if err != nil {
				return err
			}
			w.Offset = chunk.Offset + int64(chunk.size)
			if err := send(LoadedChunk{chunk, text}); err != nil {
				return err
			}
		}
		return nil
	}, func(chunk LoadedChunk) error {
		defer w.recycle(chunk.Text)
		return convert(chunk)
	})
}

// textBatches collects the rows of one chunk. A few bytes of text can stand for many nulls, so a chunk of a wide
// table is split into several batches.
type textBatches struct {
	*array.RecordBuilder
	emit       func(arrow.RecordBatch) error
	most       int // rows in a batch
	held, left int
}

// NewTextBatches takes a chunk of so many rows.
func NewTextBatches(schema *arrow.Schema, rows int, emit func(arrow.RecordBatch) error) *textBatches {
	b := &textBatches{RecordBuilder: array.NewRecordBuilder(memory.DefaultAllocator, schema), emit: emit, left: rows}
	b.most = max(1, BatchBytes/(8*CountFields(schema.Fields())))
	b.Reserve(min(b.left, b.most))
	return b
}

// CountFields counts fields at every depth.
func CountFields(fields []arrow.Field) int {
	n := len(fields)
	for _, field := range fields {
		if nested, ok := field.Type.(arrow.NestedType); ok {
			n += CountFields(nested.Fields())
		}
	}
	return n
}

// EndRow follows one value appended to each column.
func (b *textBatches) EndRow() error {
	b.held++
	if b.left--; b.left < 0 {
		return ErrChanged
	}
	if b.held < b.most && b.left > 0 {
		return nil
	}
	batch := b.NewRecordBatch()
	b.held = 0
	if b.left > 0 {
		b.Reserve(min(b.left, b.most))
	}
	return b.emit(batch)
}

// Finish checks that the chunk held the rows that the survey counted.
func (b *textBatches) Finish() error {
	if b.left != 0 {
		return ErrChanged
	}
	return nil
}

// UnlessContent returns an error that came from reading the file, and nil for one about the file's content.
func UnlessContent(err error) error {
	if _, ok := errors.AsType[*LineError](err); ok || errors.Is(err, ErrEmptyFile) {
		return nil
	}
	return err
}
