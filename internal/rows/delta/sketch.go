package delta

import (
	"encoding/base64"
	"encoding/binary"
	"errors"
	"math"
	"slices"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/firn/firn/internal/geo"
	"github.com/firn/firn/internal/iceberg/columns"
)

// Sketch samples a set of rows: it has the lowest of their hashes, cut to 32 bits, in order. Sets that share rows
// therefore share samples. A geometry counts by its [geo.Landmark], so that rows are recognised in another format.
type Sketch []uint32

const (
	// A file that is being added has a large sketch, so that the samples of an asset that is many
	// times smaller still fall within its range. A record keeps a small one.
	largeSketch, smallSketch = 1024, 16
	// leastEvidence is how many samples must be comparable to say anything of the rest.
	leastEvidence = 4
)

// Small returns the part of a sketch that a record keeps.
func (s Sketch) Small() Sketch { return slices.Clone(s[:min(len(s), smallSketch)]) }

// Repeats reports whether the rows of a large sketch seem to include most of another's.
func (s Sketch) Repeats(other Sketch) bool {
	comparable, found := 0, 0
	for _, sample := range other {
		at, has := slices.BinarySearch(s, sample)
		if at == largeSketch { // beyond what the sketch kept
			break
		}
		if comparable++; has {
			found++
		}
	}
	return comparable >= min(len(other), leastEvidence) && 2*found > comparable
}

// TellsApart reports whether most of the rows of a large sketch, of which there are so many, seem to differ from each other.
func (s Sketch) TellsApart(rows int64) bool {
	distinct := float64(len(s))
	if len(s) == largeSketch {
		distinct *= math.MaxUint32 / float64(s[len(s)-1])
	}
	return 2*distinct > float64(rows)
}

// MarshalText gives the gaps between the samples, as varints in base64.
func (s Sketch) MarshalText() ([]byte, error) {
	var gaps []byte
	var last uint32
	for _, sample := range s {
		gaps, last = binary.AppendUvarint(gaps, uint64(sample-last)), sample
	}
	return base64.RawStdEncoding.AppendEncode(nil, gaps), nil
}

// UnmarshalText is the inverse of [Sketch.MarshalText].
func (s *Sketch) UnmarshalText(text []byte) error {
	gaps, err := base64.RawStdEncoding.AppendDecode(nil, text)
	*s = nil
	for last := uint32(0); len(gaps) > 0 && err == nil; {
		gap, size := binary.Uvarint(gaps)
		if size <= 0 {
			return errors.New("a sketch of rows is cut short")
		}
		gaps, last = gaps[size:], last+uint32(gap)
		*s = append(*s, last)
	}
	return err
}

// Sketcher makes a large sketch. The zero value is ready, and safe for concurrent use.
type Sketcher struct {
	mu      sync.Mutex
	samples Sketch
	// margin is the distance from the largest sample that is still wanted to the largest uint32.
	margin uint32
}

// Add takes the rows of a batch, given their hashes without the geometries, and the ids of the geometries that count.
func (k *Sketcher) Add(attributes []Hash, batch arrow.RecordBatch, geometries map[int]bool) {
	room := spareCells.take(len(attributes))
	defer spareCells.Put(room)
	copy(*room, attributes)
	addLandmarks(*room, batch, geometries)
	k.sample(*room)
}

func addLandmarks(sums []Hash, batch arrow.RecordBatch, geometries map[int]bool) {
	for i, values := range batch.Columns() {
		field := batch.Schema().Field(i)
		if !geometries[columns.FieldID(field)] {
			continue
		}
		s, shapes := seedOf(field), values.(*array.Binary)
		for row := range shapes.Len() {
			if shapes.IsValid(row) {
				landmark := geo.Landmark(shapes.Value(row))
				sums[row].add(s.cell(landmark, landmark))
			}
		}
	}
}

func (k *Sketcher) sample(hashes []Hash) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for i := range hashes {
		if sample := uint32(hashes[i][1] >> 32); sample <= math.MaxUint32-k.margin {
			if k.samples = append(k.samples, sample); len(k.samples) == 4*largeSketch {
				k.trim()
			}
		}
	}
}

func (k *Sketcher) trim() {
	slices.Sort(k.samples)
	if k.samples = slices.Compact(k.samples); len(k.samples) >= largeSketch {
		k.samples, k.margin = k.samples[:largeSketch], math.MaxUint32-k.samples[largeSketch-1]
	}
}

// Sketch returns the sketch of all that was added.
func (k *Sketcher) Sketch() Sketch {
	k.trim()
	return slices.Clone(k.samples)
}
