package source

import (
	"bytes"
	"errors"
)

// A crashed disk or a broken download leaves blocks of zeros. Where one covers part of a format's
// structure, its reader notices. The checks here find those that lie within one long value.

// ErrZeroed marks coordinates that are zero though the file's own box rules that out.
var ErrZeroed = errors.New("a geometry has zeroed coordinates, outside its box")

var (
	errZeroedText = errors.New("a text has a block of zero bytes in it")
	zeros         [256]byte
)

// ExcludesZero reports whether a range of coordinates, as two little-endian doubles, leaves out zero.
func ExcludesZero(least, greatest []byte) bool {
	return ReadFloat64(least) > 0 || ReadFloat64(greatest) < 0
}

// HasZeroedBlock samples coordinates for a run of zeros: at their end, and in every block before it.
func HasZeroedBlock(coordinates []byte) bool {
	const run = 32
	for at := len(coordinates) - run; at >= 0; at -= len(zeros) {
		if LE.Uint64(coordinates[at:]) == 0 && [run]byte(coordinates[at:]) == [run]byte{} { // the first test spares a call
			return true
		}
	}
	return false
}

func (v *Datum) isZeroedText() bool {
	return v.Kind == TextDatum && len(v.Bytes) >= len(zeros) && bytes.Contains(v.Bytes, zeros[:])
}
