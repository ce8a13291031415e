package leaf

import (
	"bytes"
	"math"
	"math/bits"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/zeebo/xxh3"
)

// MaxCodes is the most values in a dictionary. It leaves room among a column's tags for its levels.
const MaxCodes = math.MaxUint16 - 1024

// Dictionary gives small codes to distinct values, in the order that they come. It goes by their
// bytes, so NaNs and zeros stay as they are.
type Dictionary struct {
	Values
	slots []uint16 // an open hash table of one more than each code, at most half full
	shift int
}

// Reset empties the dictionary, for values of a width.
func (d *Dictionary) Reset(width int) {
	d.slots = d.slots[:0]
	d.ResetTo(width)
}

// Intern sets the code of each value, and returns for how many it did. It stops at one that would
// take the dictionary past so many.
func (d *Dictionary) Intern(values *Values, codes []uint16, most int) (done int) {
	most = min(most, MaxCodes)
	if len(d.slots) == 0 {
		d.makeRoom(min(most, len(codes)))
	}
	for done < len(codes) {
		rest := values.Slice(done, len(codes))
		if done += d.intern(&rest, codes[done:], min(most, len(d.slots)/2)); done == len(codes) || d.Len() >= most {
			break
		}
		had := d.Values
		d.makeRoom(len(d.slots) / 2)
		d.intern(&had, make([]uint16, had.Len()), had.Len()) // which writes each value again where it lies
	}
	return done
}

// makeRoom empties the dictionary, and gives it room for more than so many values.
func (d *Dictionary) makeRoom(count int) {
	d.shift = 64 - bits.Len(uint(3*count|15))
	d.slots = Resized(d.slots, 1<<(64-d.shift))
	clear(d.slots)
	d.Values.Reset()
}

func (d *Dictionary) intern(values *Values, codes []uint16, most int) int {
	switch d.Width {
	case 4:
		return internWords(d, arrow.GetData[uint32](values.Data), codes, most)
	case 8:
		return internWords(d, arrow.GetData[uint64](values.Data), codes, most)
	}
	for i := range codes {
		value := values.At(i)
		at := int(xxh3.Hash(value) >> d.shift)
		for d.slots[at] != 0 && !bytes.Equal(d.At(int(d.slots[at]-1)), value) {
			at = (at + 1) & (len(d.slots) - 1)
		}
		if d.slots[at] == 0 {
			if d.Len() >= most {
				return i
			}
			d.Append(value)
			d.slots[at] = uint16(d.Len())
		}
		codes[i] = d.slots[at] - 1
	}
	return len(codes)
}

func internWords[W uint32 | uint64](d *Dictionary, words []W, codes []uint16, most int) (done int) {
	const spread = 0x9e3779b97f4a7c15
	count := d.Len()
	d.Data = slices.Grow(d.Data, d.Width*max(most-count, 0))
	known, slots, shift := arrow.GetData[W](d.Data[:d.Width*max(most, count)]), d.slots, d.shift&63
	for ; done < len(codes); done++ {
		word := words[done]
		at := int((uint64(word) ^ uint64(word)>>32) * spread >> shift)
		for slots[at] != 0 && known[slots[at]-1] != word {
			at = (at + 1) & (len(slots) - 1)
		}
		if slots[at] == 0 {
			if count >= most {
				break
			}
			known[count], count = word, count+1
			slots[at] = uint16(count)
		}
		codes[done] = slots[at] - 1
	}
	d.Data = d.Data[:d.Width*count]
	return done
}
