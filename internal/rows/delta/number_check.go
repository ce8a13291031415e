package delta

import (
	"cmp"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/firn/firn/internal/iceberg/columns"
)

// Verdict says whether some rows were renumbered, and if so, what shows it.
type Verdict int

// The verdicts of a [NumberCheck].
const (
	NumbersKept Verdict = iota
	// RowsMoved, GeometriesMoved and ValuesMoved mean that whole rows, their geometries, or their other values turn up under other numbers.
	RowsMoved
	GeometriesMoved
	ValuesMoved
)

// NumberCheck compares an earlier and a later state of some numbered rows. Rows that are the same in both may be left out.
type NumberCheck struct {
	// Highest is the greatest number that was ever in use up to the earlier state, and LastUnchanged the greatest that is left out.
	Highest, LastUnchanged int64

	// parts divides the columns: into the geometry and the rest, or else into thirds.
	parts       [3][]arrow.Field
	hasGeometry bool
	was, is     []numberedRow
	// bytes is the size of each part in the rows that were added.
	bytes [3]uint64
	// firstNew is the lowest later number above all earlier ones, and lastReused the greatest that may have been reused.
	firstNew, lastReused int64
}

// numberedRow holds a hash of each part of a row's columns.
type numberedRow struct {
	number int64
	parts  [3]uint64
}

// NewNumberCheck takes the columns that both states have, without the numbers, and the ids of the geometries among them.
func NewNumberCheck(fields []arrow.Field, geometry map[int]bool) *NumberCheck {
	c := &NumberCheck{}
	if shapes := Only(fields, geometry); shapes != nil {
		c.parts, c.hasGeometry = [3][]arrow.Field{shapes, Without(fields, geometry)}, true
		return c
	}
	for i, field := range fields {
		c.parts[i%len(c.parts)] = append(c.parts[i%len(c.parts)], field)
	}
	return c
}

// AddEarlier takes rows of the earlier state, with their numbers.
func (c *NumberCheck) AddEarlier(batch arrow.RecordBatch, numbers []int64) error {
	return c.add(&c.was, batch, numbers)
}

// AddLater takes rows of the later state, with their numbers.
func (c *NumberCheck) AddLater(batch arrow.RecordBatch, numbers []int64) error {
	return c.add(&c.is, batch, numbers)
}

func (c *NumberCheck) add(to *[]numberedRow, batch arrow.RecordBatch, numbers []int64) error {
	first := len(*to)
	for _, number := range numbers {
		*to = append(*to, numberedRow{number: number})
	}
	for part, fields := range c.parts {
		if fields == nil {
			continue
		}
		for _, field := range fields {
			if at := placeOf(batch.Schema().Fields(), columns.FieldID(field)); at >= 0 {
				c.bytes[part] += batch.Column(at).Data().SizeInBytes()
			}
		}
		hashes, err := rowsIn(batch, fields)
		if err != nil {
			return err
		}
		for i, hash := range hashes {
			(*to)[first+i].parts[part] = hash[0]
		}
	}
	return nil
}

// Verdict judges the rows that were added, and says which numbers are in doubt.
func (c *NumberCheck) Verdict() (Verdict, Doubt) {
	reused := c.pairByNumber()
	if moved, _ := c.turnUp(func(parts [3]uint64) uint64 { return parts[0] + parts[1] + parts[2] }); moved > 0 {
		return RowsMoved, AllNumbers
	}
	if c.hasGeometry {
		moved, stayed := c.turnUp(func(parts [3]uint64) uint64 { return parts[0] })
		if moved > 0 {
			return GeometriesMoved, AllNumbers
		}
		// An edit can give a row the values of another by chance, so each geometry that kept its number counts against this.
		if moved, _ = c.turnUp(func(parts [3]uint64) uint64 { return parts[1] }); moved > stayed {
			return ValuesMoved, AllNumbers
		}
	}
	return NumbersKept, reused
}

// pairByNumber drops the unchanged rows, and returns the lowest number that may have been reused. Programs number new rows after
// the last, so that is also so if a row after all the unchanged ones differs in several parts.
func (c *NumberCheck) pairByNumber() (reused Doubt) {
	byNumber := func(a, b numberedRow) int { return cmp.Compare(a.number, b.number) }
	slices.SortFunc(c.was, byNumber)
	slices.SortFunc(c.is, byNumber)
	highest := max(c.Highest, c.LastUnchanged)
	if len(c.was) > 0 {
		highest = max(highest, c.was[len(c.was)-1].number)
	}
	was, is, rest, replaced := c.was[:0], c.is[:0], c.was, Doubt(0)
	for _, row := range c.is {
		for len(rest) > 0 && rest[0].number < row.number {
			was, rest = append(was, rest[0]), rest[1:]
		}
		switch {
		case len(rest) == 0 || rest[0].number > row.number:
			if row.number <= highest {
				reused, c.lastReused = reused.Or(DoubtFrom(row.number)), row.number
			} else if c.firstNew == 0 {
				c.firstNew = row.number
			}
		case rest[0] == row:
			rest, replaced = rest[1:], 0
			continue
		case row.number > c.LastUnchanged && differingParts(rest[0], row) > 1:
			replaced, c.lastReused = replaced.Or(DoubtFrom(row.number)), row.number
		}
		is = append(is, row)
	}
	c.was, c.is = append(was, rest...), is
	return reused.Or(replaced)
}

func differingParts(a, b numberedRow) (count int) {
	for i := range a.parts {
		if a.parts[i] != b.parts[i] {
			count++
		}
	}
	return count
}

// turnUp counts the later rows that have some values of an earlier row with another number, or with the same.
func (c *NumberCheck) turnUp(hashOf func(parts [3]uint64) uint64) (moved, stayed int) {
	var alone, numbered [2][]uint64
	for i, rows := range [][]numberedRow{c.was, c.is} {
		for _, row := range rows {
			if hash := hashOf(row.parts); hash != 0 { // nulls say nothing about a row
				alone[i], numbered[i] = append(alone[i], hash), append(numbered[i], hash+scramble(uint64(row.number)))
			}
		}
	}
	shared := CountShared(alone[0], alone[1])
	if shared > 0 {
		stayed = CountShared(numbered[0], numbered[1])
	}
	return shared - stayed, stayed
}
