package merge

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/firn/firn/internal/iceberg/columns"
	"github.com/firn/firn/internal/rows/delta"
)

const (
	// bytesPerRow is about what the index takes for each row. It may have half the memory budget.
	bytesPerRow = 128
	// heldShare is the part of the budget for the held rows, which are copied twice on their way out.
	heldShare = 8
)

// errNoIdentity means that the key or the numbers turn out not to identify the rows.
var errNoIdentity = errors.New("the rows have no identity")

// index records what each side did to each row. A row's id is the hash of its key, the hash of its content, or its number.
// For a number, the second word of the id is 1 if our side inserted the row. It is above 1 for a row whose number is in doubt.
type index struct {
	places  map[delta.Hash]uint32
	entries []entry
	// rowBytes is the largest mean row size of any side.
	rowBytes int64

	// number is the index of the numbering column, or -1. The greatest number on any side is highest.
	number  int
	highest int64
	// taken holds the table's numbers of the rows that have a different number in the file.
	taken map[int64]bool
	// same maps the id of a row that both sides inserted to the one that it has on their side.
	same map[delta.Hash]delta.Hash
	// given holds the numbers of the doubtful rows that only our side brings.
	given map[delta.Hash][]int64
	// inserted lists, in order, the numbers that our side's new rows keep.
	inserted []int64
	// reused covers the numbers that may not mean in the outcome what they do on their side.
	reused delta.Doubt
	// moves means that an edit of one of their rows may have another number in the outcome.
	moves bool
}

// entry sums up the rows with one id.
type entry struct {
	// content hashes the columns that all sides have.
	content [3]uint64
	// rest is the hash of each side's other columns minus the hash of the base's values there, so it is zero
	// if they are unchanged.
	rest [3]uint64
	// spelling is zero unless our side has a text that is not the same on theirs, even if it stands for the same value.
	spelling uint64
	count    [3]int32
	// held means that the merged row may differ from their side's, so it must be compared in memory.
	held bool
	// byContent means that the id is the hash of the content, so that a side may have it several times.
	byContent bool
}

func (e *entry) changed(side int) bool {
	return e.count[side] != e.count[Base] || e.content[side] != e.content[Base]
}

func (e *entry) touched(side int) bool { return e.changed(side) || e.rest[side] != 0 }

// find returns the entry of an id, which is empty if no side has it.
func (x *index) find(id delta.Hash) *entry { return &x.entries[x.places[id]] }

func (m *Merge) buildIndex(ctx context.Context) error {
	m.index = index{places: map[delta.Hash]uint32{}, entries: make([]entry, 1), number: m.number, highest: max(slices.Max(m.opts.highest[:]), m.opts.lastUnchanged), taken: map[int64]bool{}, same: map[delta.Hash]delta.Hash{}}
	for _, number := range m.opts.Numbers.Moved {
		m.taken[number] = true
	}
	if err := m.findTwins(ctx); err != nil {
		return err
	}
	for _, side := range []int{Base, Ours, Theirs} {
		var rows, bytes int64
		err := m.readSide(ctx, side, func(batch arrow.RecordBatch, ids []delta.Hash) error {
			rows, bytes = rows+batch.NumRows(), bytes+columns.Size(batch)
			return m.enter(side, batch, ids)
		})
		if err != nil {
			return err
		}
		m.rowBytes = max(m.rowBytes, bytes/max(rows, 1)+int64(16*len(m.columns)))
	}
	return nil
}

func (m *Merge) markHeld() {
	weDropped := slices.ContainsFunc(m.columns, func(c *column) bool { return c.dropped && !c.in(Ours) })
	for i := range m.entries {
		e := &m.entries[i]
		e.held = e.touched(Ours) || weDropped && e.touched(Theirs) || e.spelling != 0 && e.count[Ours] > 0
	}
}

func (m *Merge) enter(side int, batch arrow.RecordBatch, ids []delta.Hash) error {
	content := ids
	if m.matching != byContent {
		content = m.hash(batch, (*column).isCommon)
	}
	var rest [3][]delta.Hash
	for _, of := range []int{Ours, Theirs} {
		if side == Base || side == of {
			rest[of] = m.hash(batch, func(c *column) bool { return c.in(of) && !c.isCommon() && !c.Numbering })
		}
	}
	var spelled []delta.Hash
	if side != Base && slices.ContainsFunc(m.columns, (*column).hasOurSpelling) {
		spelled = delta.Rows(m.pick(batch, (*column).hasOurSpelling, false))
	}
	for i, id := range ids {
		if m.places[id] == 0 {
			m.places[id], m.entries = uint32(len(m.entries)), append(m.entries, entry{byContent: m.isByContent(id)})
		}
		e := m.find(id)
		if e.count[side]++; e.count[side] > 1 && !e.byContent {
			if side == Base || m.matching == byNumber {
				return errNoIdentity
			}
			return unmergeable("each row needs a key of its own, but %s is there more than once", m.keyText(batch, i))
		}
		e.content[side] += content[i][0]
		if spelled != nil && side == Ours {
			e.spelling += spelled[i][0]
		} else if spelled != nil {
			e.spelling -= spelled[i][0]
		}
		if side == Base {
			e.rest[Ours], e.rest[Theirs] = e.rest[Ours]-rest[Ours][i][0], e.rest[Theirs]-rest[Theirs][i][0]
		} else {
			e.rest[side] += rest[side][i][0]
		}
	}
	if m.number >= 0 {
		numbers := batch.Column(m.number).(*array.Int64)
		for i, number := range numbers.Int64Values() {
			if numbers.IsValid(i) {
				m.highest = max(m.highest, number, m.opts.Numbers.Moved[number])
			}
		}
	}
	if most := m.opts.Memory / 2 / bytesPerRow; int64(len(m.entries)) > most {
		return fmt.Errorf("this memory budget can merge only %d rows; raise --memory", most)
	}
	return nil
}

// hash sums the cells of each row in some columns.
func (m *Merge) hash(batch arrow.RecordBatch, wanted func(*column) bool) []delta.Hash {
	return delta.Rows(m.pick(batch, wanted, true))
}

// pick returns some columns of a batch, as they are spelled or as [column.normalized] gives them.
func (m *Merge) pick(batch arrow.RecordBatch, wanted func(*column) bool, normalize bool) arrow.RecordBatch {
	var fields []arrow.Field
	var values []arrow.Array
	for i, c := range m.columns {
		if !wanted(c) {
			continue
		}
		if fields, values = append(fields, batch.Schema().Field(i)), append(values, batch.Column(i)); normalize {
			values[len(values)-1] = c.normalized(batch.Column(i))
		}
	}
	return array.NewRecordBatch(arrow.NewSchema(fields, nil), values, batch.NumRows())
}

// readSide passes emit a side's rows in the columns of the merge, with their ids.
func (m *Merge) readSide(ctx context.Context, side int, emit func(arrow.RecordBatch, []delta.Hash) error) error {
	return m.sides[side].Read(ctx, func(batch arrow.RecordBatch) error {
		batch, err := m.conform(side, batch)
		if err != nil || batch.NumRows() == 0 {
			return err
		}
		if m.matching != byNumber {
			return emit(batch, m.identify(batch))
		}
		numbers, ids := batch.Column(m.number).(*array.Int64), make([]delta.Hash, batch.NumRows())
		if numbers.NullN() > 0 && side <= Theirs {
			return errNoIdentity
		}
		for i, number := range numbers.Int64Values() {
			ids[i] = m.idOfNumber(side, number)
		}
		if len(m.doubtful) > 0 && side <= Theirs {
			m.identifyDoubtful(side, batch, ids)
		}
		return emit(batch, ids)
	})
}

func numberID(number int64) delta.Hash { return delta.Hash{uint64(number)} }

func (m *Merge) idOfNumber(side int, number int64) delta.Hash {
	if side >= Theirs {
		return numberID(number)
	}
	stored, moved := m.opts.Numbers.Moved[number]
	if !moved {
		stored = number
	}
	if side == Base || (moved || !m.taken[number]) && m.find(numberID(stored)).count[Base] > 0 {
		return numberID(stored)
	}
	inserted := delta.Hash{uint64(number), 1}
	return cmp.Or(m.same[inserted], inserted)
}

// doubtIn returns the table's numbers that may mean other rows on a side than in the base.
func (m *Merge) doubtIn(ctx context.Context, side int) (delta.Doubt, error) {
	known := m.opts.trust[side]
	if known.isChecked || known.doubt == delta.AllNumbers {
		return known.doubt, nil
	}
	var fields []arrow.Field
	geometry := map[int]bool{}
	for _, c := range m.columns {
		if c.isCommon() {
			fields, geometry[columns.FieldID(c.Field)] = append(fields, c.Field), c.Geometry
		}
	}
	check := delta.NewNumberCheck(fields, geometry)
	check.Highest, check.LastUnchanged = m.opts.highest[Base], m.opts.lastUnchanged
	for of, add := range map[int]func(arrow.RecordBatch, []int64) error{Base: check.AddEarlier, side: check.AddLater} {
		err := m.readSide(ctx, of, func(batch arrow.RecordBatch, ids []delta.Hash) error {
			numbers := slices.Clone(batch.Column(m.number).(*array.Int64).Int64Values())
			for i := 0; side == Theirs && i < len(ids); i++ { // their side has the table's numbers, and ours the file's
				numbers[i] = int64(ids[i][0])
			}
			return add(batch, numbers)
		})
		if err != nil {
			return 0, err
		}
	}
	_, found := check.Verdict()
	doubt := known.doubt.Or(found)
	for number, stored := range m.opts.Numbers.Moved {
		if side == Ours && found.Covers(number) {
			doubt = doubt.Or(delta.DoubtFrom(stored))
		}
	}
	return doubt, nil
}

// numberInserts assigns a final number to each row that our side inserted. If their side inserted an equal
// row, the two count as one.
func (m *Merge) numberInserts() {
	m.Numbers.Moved = map[int64]int64{}
	for number, stored := range m.opts.Numbers.Moved {
		if e := m.find(numberID(stored)); e.count[Base] > 0 && e.count[Ours] > 0 {
			m.Numbers.Moved[number] = stored
		}
	}
	var ours []int64
	theirs := map[uint64][]int64{}
	for id := range m.places {
		if e := m.find(id); id[1] == 1 {
			ours = append(ours, int64(id[0]))
		} else if e.count[Base] == 0 && !e.byContent {
			theirs[e.content[Theirs]] = append(theirs[e.content[Theirs]], int64(id[0]))
		}
	}
	slices.Sort(ours)
	for _, numbers := range theirs {
		slices.Sort(numbers)
	}
	for _, number := range ours {
		id, stored := delta.Hash{uint64(number), 1}, number
		e := m.find(id)
		switch alike := theirs[e.content[Ours]]; {
		case len(alike) > 0:
			stored, theirs[e.content[Ours]] = alike[0], alike[1:]
			both := m.find(numberID(stored))
			both.count[Ours], both.content[Ours], both.rest[Ours] = 1, e.content[Ours], e.rest[Ours]
			m.same[id], *e = numberID(stored), entry{}
		case m.places[numberID(number)] != 0, m.opts.isSpent(number):
			m.highest++
			stored, m.Renumbered = m.highest, m.Renumbered+1
		default:
			m.inserted = append(m.inserted, number)
		}
		if stored != number {
			m.Numbers.Moved[number] = stored
		}
	}
}
