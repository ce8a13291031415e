package delta

import (
	"crypto/rand"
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
	// Spans rise by From. In two versions that share a span, the numbers mean the same rows up to where either's next span starts.
	Spans []Span `json:"spans"`
	// Highest is the greatest number that has been given out, or zero if that is unknown.
	Highest int64 `json:"highest"`
}

// Span records that the numbers from one on were given out, or may have changed their meaning.
type Span struct {
	ID   string `json:"id"`
	From Doubt  `json:"from"`
}

// NewNumbers returns numbers that are unrelated to all others.
func NewNumbers(highest int64) Numbers { return Numbers{}.Next(AllNumbers, highest) }

// Equal reports whether the two are the same.
func (n Numbers) Equal(other Numbers) bool {
	return n.Highest == other.Highest && slices.Equal(n.Spans, other.Spans)
}

// Next returns the numbers after some have come into doubt, and those up to highest have been given out.
func (n Numbers) Next(doubt Doubt, highest int64) Numbers {
	if highest > n.Highest {
		doubt, n.Highest = doubt.Or(DoubtFrom(n.Highest+1)), highest
	}
	if doubt == 0 {
		return n
	}
	spans := slices.DeleteFunc(slices.Clone(n.Spans), func(s Span) bool { return s.From >= doubt })
	if spans = append(spans, Span{rand.Text()[:10], doubt}); len(spans) > mostSpans {
		// Joining two old spans under the later id can only add doubt, and the narrowest pair adds the least.
		width, at := func(i int) Doubt { return spans[i+2].From - spans[i].From }, 1
		for i := 2; i < mostSpans/2; i++ {
			if width(i) < width(at) {
				at = i
			}
		}
		spans = slices.Replace(spans, at, at+2, Span{spans[at+1].ID, spans[at].From})
	}
	return Numbers{spans, n.Highest}
}

// PartsFrom returns where two versions stop giving the numbers the same meaning, even if only one has used them.
func (n Numbers) PartsFrom(other Numbers) (doubt Doubt) {
	for i, span := range slices.Backward(n.Spans) {
		j := slices.IndexFunc(other.Spans, func(s Span) bool { return s.ID == span.ID })
		if j < 0 {
			continue
		}
		for _, later := range slices.Concat(n.Spans[i+1:], other.Spans[j+1:]) {
			doubt = doubt.Or(later.From)
		}
		return doubt
	}
	return AllNumbers
}

// DoubtAgainst returns the numbers that two versions may both have, for different rows.
func (n Numbers) DoubtAgainst(other Numbers) Doubt {
	doubt := n.PartsFrom(other)
	for _, highest := range []int64{n.Highest, other.Highest} {
		if highest != 0 && !doubt.Covers(highest) {
			return 0
		}
	}
	return doubt
}
