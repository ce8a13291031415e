package columns

import (
	"bytes"
	"math"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/zeebo/xxh3"
)

const nullHash = 0x9e3779b97f4a7c15

// Hash sets out[i] to a hash of the i-th value. Equal values of one canonical type hash alike:
// so do all NaNs, both zeros, and maps whose entries differ only in order.
func Hash(values arrow.Array, seed uint64, out []uint64) {
	switch read := Ordered(values).(type) {
	case func(int) int64:
		for i := range out {
			out[i] = Mix(seed, uint64(read(i)))
		}
	case func(int) float64:
		for i := range out {
			value := read(i)
			if math.IsNaN(value) {
				value = math.NaN()
			} else if value == 0 {
				value = 0
			}
			out[i] = Mix(seed, math.Float64bits(value))
		}
	case func(int) string:
		for i := range out {
			out[i] = xxh3.HashStringSeed(read(i), seed)
		}
	default:
		hashNested(values, seed, out, Hash)
	}
	hashNulls(values, out)
}

func hashNulls(values arrow.Array, out []uint64) {
	if values.NullN() > 0 {
		for i := range out {
			if IsNull(values, i) {
				out[i] = nullHash
			}
		}
	}
}

// HashText is [Hash] of the values as [AppendText] writes them, which compares columns of unlike types.
func HashText(values arrow.Array, seed uint64, out []uint64) {
	var text []byte
	for i := range out {
		out[i] = nullHash
		if !IsNull(values, i) {
			text = AppendText(text[:0], values, i)
			if IsNumber(values.DataType()) && bytes.ContainsRune(text, '.') && !bytes.ContainsRune(text, 'e') {
				text = bytes.TrimSuffix(bytes.TrimRight(text, "0"), []byte(".")) // 7, 7.0 and 7.00 are one number
			}
			out[i] = xxh3.HashSeed(text, seed)
		}
	}
}

// HashLeafText is [HashText] of each value within lists, maps and structs, which compares columns that nest alike.
func HashLeafText(values arrow.Array, seed uint64, out []uint64) {
	if Children(values.DataType()) == nil {
		HashText(values, seed, out)
		return
	}
	hashNested(values, seed, out, HashLeafText)
	hashNulls(values, out)
}

func hashNested(values arrow.Array, seed uint64, out []uint64, hash func(arrow.Array, uint64, []uint64)) {
	clear(out)
	switch values := values.(type) {
	case *array.Struct:
		inner := make([]uint64, len(out))
		for f := range values.NumField() {
			hash(values.Field(f), seed, inner)
			for i := range out {
				out[i] = Mix(out[i], inner[i])
			}
		}
	case array.ListLike:
		if len(out) == 0 {
			return
		}
		first, _ := values.ValueOffsets(0)
		_, last := values.ValueOffsets(len(out) - 1)
		inner := make([]uint64, last-first)
		hash(array.NewSlice(values.ListValues(), first, last), seed, inner)
		ordered := values.DataType().ID() != arrow.MAP
		for i := range out {
			start, end := values.ValueOffsets(i)
			for _, element := range inner[start-first : end-first] {
				if ordered {
					out[i] = Mix(out[i], element)
				} else {
					out[i] += element
				}
			}
		}
	}
}

// Mix folds a value into a hash. For a given hash, different values give different results.
func Mix(hash, value uint64) uint64 {
	x := (hash+1)*0xd6e8feb86659fd93 ^ value
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9 // SplitMix64's finalizer
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}
