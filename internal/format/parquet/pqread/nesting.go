package pqread

import (
	"bytes"
	"encoding/binary"
	"errors"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/firn/firn/internal/format/parquet/leaf"
	"github.com/firn/firn/internal/iceberg/columns"
)

var errLevels = errors.New("its nesting levels contradict each other")

// field is a column, or part of one, with what it takes to rebuild it from Parquet's levels.
type field struct {
	arrow.Field
	children     []*field
	leaf, leaves int        // the first primitive column within it, and how many there are
	position     levelRange // the levels that start one of its positions
	validDef     uint8      // the least definition level at which a position is not null
}

// levelRange picks the levels that start an element of a list, or a row.
type levelRange struct{ minDef, maxRep uint8 }

// starts returns 1 if an entry starts an element, and otherwise 0. Callers add it up, since a branch on it could not
// be predicted.
func (r levelRange) starts(def, rep uint8) int {
	return 1 + ((int(def)-int(r.minDef))|(int(r.maxRep)-int(rep)))>>63
}

// assemble builds the field's array from the rows that the leaves have filled.
func (f *field) assemble(leaves []leafReader) (*array.Data, error) {
	first := &leaves[f.leaf]
	defs, reps := first.levels()
	s := f.slots(defs, reps)
	if f.children == nil {
		return first.build(s)
	}
	length := s.count
	var buffers []*memory.Buffer
	if f.Type.ID() != arrow.STRUCT {
		offsets := first.offsets(f.children[0].position.maxRep, s.count+1)
		list, element, count := f.position, f.children[0].position, 0
		length = 0
		for i, rep := range reps[:len(defs)] {
			offsets[count] = int32(length)
			count, length = count+list.starts(defs[i], rep), length+element.starts(defs[i], rep)
		}
		if offsets[count] = int32(length); offsets[0] != 0 {
			return nil, errLevels
		}
		buffers = append(buffers, memory.NewBufferBytes(arrow.GetBytes(offsets)))
	}
	children := make([]arrow.ArrayData, len(f.children))
	for i, child := range f.children {
		var err error
		if children[i], err = child.assemble(leaves); err != nil {
			return nil, err
		}
		if children[i].Len() != length {
			return nil, errLevels
		}
	}
	return s.array(columns.Holding(f.Type, children), children, buffers...), nil
}

// offsets returns memory for those of the list at a repetition level.
func (l *leafReader) offsets(level uint8, count int) []int32 {
	if !l.transient {
		return make([]int32, count)
	}
	l.lists = leaf.Resized(l.lists, int(l.maxRep))
	l.lists[level-1] = leaf.Resized(l.lists[level-1], count)
	return l.lists[level-1]
}

func (f *field) slots(defs, reps []uint8) (s slots) {
	position, anyNull := f.position, false
	for level := position.minDef; level < f.validDef && !anyNull; level++ {
		anyNull = bytes.IndexByte(defs, level) >= 0
	}
	if s.count = len(defs); reps != nil {
		s.count = 0
		for i, rep := range reps[:len(defs)] {
			s.count += position.starts(defs[i], rep)
		}
	}
	if !anyNull {
		return s
	}
	s.valid = make([]byte, s.count/8+1)
	if reps == nil {
		markValid(s.valid, defs, f.validDef)
	} else {
		slot, valid, pending := 0, levelRange{f.validDef, position.maxRep}, 0
		for i, rep := range reps[:len(defs)] {
			pending = pending&(1<<(slot&7)-1) | valid.starts(defs[i], rep)<<(slot&7)
			s.valid[slot>>3] = byte(pending)
			slot += position.starts(defs[i], rep)
		}
	}
	s.nulls = s.count - bitutil.CountSetBits(s.valid, 0, s.count)
	return s
}

// markValid sets a bit for each level that is at least validDef, eight levels at a time. Levels are at most
// [maxDepth], so adding 128 - validDef to one sets its top bit exactly when it is valid.
func markValid(valid, defs []uint8, validDef uint8) {
	const ones, gather = 0x0101010101010101, 0x0102040810204080
	for i := range valid {
		var eight [8]uint8
		if rest := defs[8*i:]; len(rest) >= 8 {
			eight = [8]uint8(rest)
		} else {
			copy(eight[:], rest)
		}
		valid[i] = byte((binary.LittleEndian.Uint64(eight[:]) + ones*uint64(128-validDef)) >> 7 & ones * gather >> 56)
	}
}
