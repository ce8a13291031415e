package leaf

import (
	"runtime"
	"sync"
	"sync/atomic"
	"weak"

	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/parquet/schema"
)

// Dictionaries unites the dictionaries that batches bring, into one for each column, so that their
// codes keep a meaning once the batches are mixed. It is safe for concurrent use.
type Dictionaries struct {
	columns []united
	budget  int64
	size    atomic.Int64
}

type united struct {
	mu sync.Mutex
	Dictionary
	// recent has the last few dictionaries, since each comes with many batches.
	recent []translation
}

// translation gives the tag for each code of a batch's dictionary.
type translation struct {
	of   weak.Pointer[array.Data]
	tags []uint16
	// partial means that some values found no room, and so have the literal tag.
	partial bool
}

// NewDictionaries takes values until it holds about budget bytes. Those that come later stay literals.
func NewDictionaries(stored *schema.Schema, budget int64) *Dictionaries {
	d := &Dictionaries{columns: make([]united, stored.NumColumns()), budget: budget}
	for i := range d.columns {
		d.columns[i].Reset(Width(stored.Column(i)))
	}
	return d
}

// Size is how many bytes the dictionaries hold.
func (d *Dictionaries) Size() int64 { return d.size.Load() }

// Attach gives columns their dictionaries, once no more batches are being shredded.
func (d *Dictionaries) Attach(columns []Column) {
	for i := range d.columns {
		columns[i].Dictionary = d.columns[i].Values
	}
}

func (d *Dictionaries) translate(column int, literal uint16, brought *array.Data, values *Values) translation {
	u, key := &d.columns[column], weak.Make(brought)
	u.mu.Lock()
	defer u.mu.Unlock()
	for _, t := range u.recent {
		if t.of == key {
			return t
		}
	}
	t, before, done := translation{of: key, tags: make([]uint16, values.Len())}, u.memory(), 0
	if d.Size()+int64(values.Size()) <= d.budget {
		done = u.Intern(values, t.tags, MaxCodes)
	}
	d.size.Add(u.memory() - before)
	for i := range done {
		t.tags[i] += literal + 1
	}
	Fill(t.tags[done:], literal)
	t.partial = done < len(t.tags)
	u.recent = append([]translation{t}, u.recent[:min(len(u.recent), runtime.GOMAXPROCS(0))]...)
	return t
}

func (u *united) memory() int64 { return int64(cap(u.Data) + 4*cap(u.Offsets) + 2*cap(u.slots)) }
