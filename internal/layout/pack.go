package layout

import (
	"github.com/apache/arrow-go/v18/arrow"

	"github.com/firn/firn/internal/format/parquet/leaf"
	"github.com/firn/firn/internal/geo"
	"github.com/firn/firn/internal/rows/delta"
)

// packer makes records of a batch, in memory that serves one batch after another.
type packer struct {
	shredder              *leaf.Shredder
	boxes                 []geo.Box // by row
	hashColumn, boxColumn leaf.Column
	columns               []leaf.Column
	measured              []entry // for rows that are not kept
}

// newPacker returns one to put back in s.packers.
func (s *Sorter) newPacker(batch arrow.RecordBatch, hashes []delta.Hash) *packer {
	p := s.packers.Get().(*packer)
	p.boxes = leaf.Resized(p.boxes, int(batch.NumRows()))
	clear(p.boxes)
	if s.hashed && hashes == nil {
		hashes = delta.Rows(batch)
	}
	setHashes(&p.hashColumn, hashes, len(p.boxes))
	return p
}

func (p *packer) pack(batch arrow.RecordBatch, memory *slabs) (leaf.Records, error) {
	columns, err := p.shredder.Shred(batch)
	if err != nil {
		return leaf.Records{}, err
	}
	setBoxes(&p.boxColumn, p.boxes)
	p.columns = append(append(p.columns[:0], columns...), p.hashColumn, p.boxColumn)
	return leaf.Pack(p.columns, len(p.boxes), memory.take)
}

// unpacked is a group's rows as columns, in memory that serves one group after another.
type unpacked struct {
	held []leaf.Column // those of the sorter's schema, the hashes and the boxes
	made []leaf.Column // the table's others
}

// unpack returns the group's columns. Put them back in s.unpacked.
func (s *Sorter) unpack(g *group) *unpacked {
	u, ok := s.unpacked.Get().(*unpacked)
	if !ok {
		u = &unpacked{held: append(leaf.NewColumns(s.stored), newHashColumn(), newBoxColumn())}
		s.dictionaries.Attach(u.held)
	}
	leaf.Unpack(g.records, u.held)
	return u
}
