package source

import (
	"encoding/binary"
	"errors"
	"io"
	"math"
	"slices"
)

// LE and BE are the two byte orders.
var LE, BE = binary.LittleEndian, binary.BigEndian

// ReadAt fills buf from offset. A file that is too short gives io.ErrUnexpectedEOF.
func ReadAt(r io.ReaderAt, buf []byte, offset int64) error {
	n, err := r.ReadAt(buf, offset)
	switch {
	case n == len(buf):
		return nil
	case errors.Is(err, io.EOF):
		return io.ErrUnexpectedEOF
	}
	return err
}

// ReadHeader returns the first bytes of a file, which must start with one of the format's signatures.
func ReadHeader(data *io.SectionReader, size int64, format string, signatures ...string) ([]byte, error) {
	header := make([]byte, min(size, data.Size()))
	if err := ReadAt(data, header, 0); err != nil {
		return nil, err
	}
	if !slices.ContainsFunc(signatures, func(s string) bool {
		n := min(len(s), len(header))
		return s[:n] == string(header[:n])
	}) {
		return nil, NotA(format)
	}
	if int64(len(header)) < size {
		return nil, Damaged("it has only %d bytes", len(header))
	}
	return header, nil
}

// Resized returns a scratch buffer of n elements, which is buf if that is large enough.
// A new one has some room to spare, as the next request is likely to be about as large.
func Resized[T any](buf []T, n int) []T {
	if cap(buf) < n {
		return make([]T, n, n+n/8)
	}
	return buf[:n]
}

// AppendFloat64 appends a little-endian double.
func AppendFloat64(dst []byte, v float64) []byte { return LE.AppendUint64(dst, math.Float64bits(v)) }

// ReadFloat64 reads a little-endian double.
func ReadFloat64(b []byte) float64 { return math.Float64frombits(LE.Uint64(b)) }
