package delta

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"math"
	"slices"
)

// Doubt is the lowest number that may mean another row in two states of an asset. All higher numbers may too. Zero is no doubt.
type Doubt int64

// AllNumbers is the doubt after a renumbering. It covers the numbers below 1 too.
const AllNumbers Doubt = 1

// DoubtFrom returns the doubt that starts at a number.
func DoubtFrom(number int64) Doubt { return max(Doubt(number), AllNumbers) }

// Covers reports whether a number is in doubt.
func (d Doubt) Covers(number int64) bool { return d != 0 && d <= DoubtFrom(number) }

// Or returns the doubt that covers both.
func (d Doubt) Or(other Doubt) Doubt {
	if d == 0 || other == 0 {
		return max(d, other)
	}
	return min(d, other)
}

// mostSpans bounds the size of [Numbers].
const mostSpans = 64

// Numbers says which rows the automatic ids of an asset, such as a GeoPackage's fids, stand for.
type Numbers struct {
	// Spans rise and do not overlap. A number means the same row in two versions if its span has the same id in both.
	Spans []Span `json:"spans"`
	// Highest is the greatest number that has been given out, or zero if that is unknown.
	Highest int64 `json:"highest"`
	// Moves changes whenever a merge gives a row another number.
	Moves string `json:"moves,omitempty"`
}

// Span is a range of numbers that were given out, or may have changed their meaning, in one step. A From of 1 covers the
// numbers below it too, and a To of zero stands for the highest.
type Span struct {
	ID   string `json:"id"`
	From int64  `json:"from"`
	To   int64  `json:"to,omitempty"`
}

const idLength = 10

// NewID returns a random id for a span, or for [Numbers.Moves].
func NewID() string { return rand.Text()[:idLength] }

// NewNumbers returns numbers that are unrelated to all others.
func NewNumbers(highest int64) Numbers {
	return Numbers{Spans: []Span{{NewID(), 1, highest}}, Highest: highest}
}

// Equal reports whether the two are the same.
func (n Numbers) Equal(other Numbers) bool {
	return n.Highest == other.Highest && n.Moves == other.Moves && slices.Equal(n.Spans, other.Spans)
}

// Give returns the numbers after a range of them has taken a new meaning.
func (n Numbers) Give(from, to int64) Numbers {
	if from = max(from, 1); from > to {
		return n
	}
	n.Spans, n.Highest = overlay(n.closed(n.Highest), []Span{{NewID(), from, to}}), max(n.Highest, to)
	return n
}

// Fill returns the numbers after some that were skipped have been given out. They must rise. Those above the highest are ignored.
func (n Numbers) Fill(numbers []int64) Numbers {
	for len(numbers) > 0 && numbers[0] <= n.Highest {
		run := 1
		for run < len(numbers) && numbers[run] == numbers[run-1]+1 {
			run++
		}
		n, numbers = n.Give(numbers[0], numbers[run-1]), numbers[run:]
	}
	return n
}

// Next returns the numbers after some have come into doubt, and all up to highest have been given out.
func (n Numbers) Next(doubt Doubt, highest int64) Numbers {
	if doubt == AllNumbers {
		return NewNumbers(max(n.Highest, highest))
	} else if doubt != 0 {
		n = n.Give(int64(doubt), n.Highest)
	}
	return n.Give(n.Highest+1, highest)
}

// With adds the numbers that only another version has given out.
func (n Numbers) With(other Numbers) Numbers {
	if highest := max(n.Highest, other.Highest); highest > 0 {
		ours, theirs := align(n.closed(highest), other.closed(highest))
		n.Spans, n.Highest = overlay(theirs, ours), highest
	}
	return n
}

// DoubtAgainst returns the doubt from the lowest number that two versions have given out separately.
func (n Numbers) DoubtAgainst(other Numbers) (doubt Doubt) {
	ours, theirs := align(n.closed(math.MaxInt64), other.closed(math.MaxInt64))
	for _, a := range ours {
		for _, b := range theirs {
			if from := max(a.From, b.From); a.ID != b.ID && from <= min(a.To, b.To) {
				doubt = doubt.Or(DoubtFrom(from))
			}
		}
	}
	return doubt
}

// SpentFor returns a test for the numbers that this version has given out, and another has not or has separately.
func (n Numbers) SpentFor(other Numbers) func(number int64) bool {
	ours, theirs := align(n.closed(0), other.closed(math.MaxInt64))
	return func(number int64) bool {
		id := idAt(ours, number)
		return id != "" && id != idAt(theirs, number)
	}
}

func idAt(spans []Span, number int64) string {
	for _, s := range spans {
		if s.From <= max(number, 1) && max(number, 1) <= s.To {
			return s.ID
		}
	}
	return ""
}

// closed returns the spans with an end for each, which is a guess if the highest number is unknown.
func (n Numbers) closed(guess int64) []Span {
	spans := slices.Clone(n.Spans)
	for i := range spans {
		spans[i].To = cmp.Or(spans[i].To, n.Highest, guess)
	}
	return spans
}

// overlay returns the upper spans, and the parts of the lower ones that they leave uncovered.
func overlay(lower, upper []Span) []Span {
	spans := slices.Clone(upper)
	for _, s := range lower {
		for _, u := range upper {
			if u.From <= s.To && s.From <= u.To {
				spans = append(spans, Span{s.ID, s.From, u.From - 1})
				s.From, s.To = min(u.To, math.MaxInt64-1)+1, min(s.To, math.MaxInt64-1)
			}
		}
		spans = append(spans, s)
	}
	spans = slices.DeleteFunc(spans, func(s Span) bool { return s.From > s.To })
	slices.SortFunc(spans, func(a, b Span) int { return cmp.Compare(a.From, b.From) })
	for len(spans) > mostSpans {
		spans = join(spans)
	}
	return spans
}

// join makes one span of the second and third. Its id is their hash, so that a version which still has both can recognize it.
func join(spans []Span) []Span {
	a, b := spans[1], spans[2]
	id := fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%s %d %d %s %d %d", a.ID, a.From, a.To, b.ID, b.From, b.To)))[:idLength]
	return slices.Concat(spans[:1], []Span{{id, a.From, b.To}}, spans[3:])
}

// align joins in each list the spans that the other has joined.
func align(a, b []Span) (_, _ []Span) {
	like := func(spans, other []Span) []Span {
		for joined := spans; len(joined) > 2 && len(other) > 1 && joined[1].To < other[1].To; {
			if joined = join(joined); joined[1] == other[1] {
				return joined
			}
		}
		return spans
	}
	return like(a, b), like(b, a)
}
