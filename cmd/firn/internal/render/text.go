// Package render shows results to people: terminal-safe text, tables and progress bars.
package render

import (
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/dustin/go-humanize"
	"golang.org/x/term"
)

// Safe spells out control characters, so that users' text cannot move the cursor, start a line
// or reorder what follows it.
func Safe(s string) string {
	s = strings.ToValidUTF8(s, "\ufffd")
	if !strings.ContainsFunc(s, isControl) {
		return s
	}
	var b strings.Builder
	for _, r := range s {
		if isControl(r) {
			b.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		} else {
			b.WriteRune(r)
		}
	}
	return b.String()
}

// SafeLines is [Safe] for text whose line breaks are meant.
func SafeLines(s string) string {
	lines := strings.Split(s, "\n")
	for i, line := range lines {
		lines[i] = Safe(line)
	}
	return strings.Join(lines, "\n")
}

func isControl(r rune) bool {
	return unicode.In(r, unicode.Cc, unicode.Zl, unicode.Zp, unicode.Bidi_Control)
}

// Style is a way to set text off on a terminal. Its value is the ANSI code.
type Style string

// The styles in use.
const (
	Bold   Style = "1"
	Dim    Style = "2"
	Red    Style = "31"
	Green  Style = "32"
	Yellow Style = "33"
)

// Styled is text with a style, for [Printer.Printf] (as %s) and [Table.Row].
type Styled struct {
	style Style
	text  string
}

// On applies the style to text.
func (s Style) On(text string) Styled { return Styled{s, text} }

// Printer writes lines in which every argument is made [Safe].
type Printer struct {
	w     io.Writer
	color bool
	err   error
}

// NewPrinter returns a Printer that uses color if w is a terminal and NO_COLOR is unset.
func NewPrinter(w io.Writer) *Printer {
	return &Printer{w: w, color: IsTerminal(w) && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"}
}

// IsTerminal reports whether a reader or writer is a terminal.
func IsTerminal(stream any) bool {
	f, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(f.Fd()))
}

// Printf is fmt.Printf for a trusted format and untrusted arguments.
func (p *Printer) Printf(format string, args ...any) {
	var safe []any
	for _, arg := range args {
		switch arg := arg.(type) {
		case Styled:
			safe = append(safe, p.paint(arg))
		case bool, int, int32, int64, uint64, float64:
			safe = append(safe, arg)
		default:
			safe = append(safe, Safe(fmt.Sprint(arg)))
		}
	}
	p.write(fmt.Sprintf(format, safe...))
}

// Lines prints text of several lines, ending it with a line break.
func (p *Printer) Lines(text string) {
	p.write(SafeLines(strings.TrimSuffix(text, "\n")) + "\n")
}

// Err returns the first error met in writing.
func (p *Printer) Err() error { return p.err }

func (p *Printer) write(s string) {
	if p.err == nil {
		_, p.err = io.WriteString(p.w, s)
	}
}

func (p *Printer) paint(s Styled) string {
	if !p.color || s.style == "" || s.text == "" {
		return Safe(s.text)
	}
	return "\x1b[" + string(s.style) + "m" + Safe(s.text) + "\x1b[0m"
}

// Number writes 1234567 as "1,234,567".
func Number[N int | int64](n N) string { return humanize.Comma(int64(n)) }

// Count writes "1 row" or "1,200 rows", for nouns whose plural adds an s.
func Count[N int | int64](n N, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return Number(n) + " " + noun
}

// Bytes writes a size as "3.6 MB".
func Bytes(n int64) string { return humanize.Bytes(uint64(max(n, 0))) }

// Time writes a moment in UTC, to the second.
func Time(t time.Time) string { return t.UTC().Format(time.DateTime) }

// Some joins the first few names, and counts the rest.
func Some(names []string, limit int) string {
	if len(names) <= limit {
		return strings.Join(names, ", ")
	}
	return strings.Join(names[:limit], ", ") + " and " + Number(len(names)-limit) + " more"
}
