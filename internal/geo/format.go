package geo

import (
	"math"
	"strconv"
	"strings"
)

// AppendWKT appends a WKB geometry to dst as ISO well-known text, losing no digit.
func AppendWKT(dst, wkb []byte) ([]byte, error) {
	w := textWriter{cursor: cursor{rest: wkb}, out: dst}
	w.wkt(0, 0)
	return w.out, w.finish()
}

type textWriter struct {
	cursor
	out []byte
}

func (w *textWriter) text(s string) { w.out = append(w.out, s...) }

func (w *textWriter) number(v float64) {
	format := byte('f')
	if size := math.Abs(v); size != 0 && (size < 1e-7 || size >= 1e21) {
		format = 'e'
	}
	w.out = strconv.AppendFloat(w.out, v, format, -1, 64)
}

func (w *textWriter) wkt(parent Type, depth int) {
	t := w.header(parent, depth)
	if parent == 0 || parent.Kind() == GeometryCollection {
		w.text(strings.ToUpper(t.String()))
		w.text(" ")
	}
	switch t.Kind() {
	case Point, LineString:
		w.wktPositions(t)
	case Polygon:
		w.wktList(w.parts(), func(int) { w.wktPositions(t) })
	default:
		w.wktList(w.parts(), func(int) { w.wkt(t, depth+1) })
	}
}

func (w *textWriter) wktList(n int, item func(i int)) {
	if n == 0 {
		w.text("EMPTY")
		return
	}
	w.list("(", ", ", ")", n, item)
}

func (w *textWriter) list(open, separator, end string, n int, item func(i int)) {
	w.text(open)
	for i := 0; i < n && w.err == nil; i++ {
		if i > 0 {
			w.text(separator)
		}
		item(i)
	}
	w.text(end)
}

func (w *textWriter) wktPositions(t Type) {
	r := w.positions(t)
	if t.Kind() == Point && r.isEmptyPoint() {
		r.data = nil
	}
	w.wktList(len(r.data)/r.stride(), func(i int) {
		w.list("", " ", "", t.dimensions(), func(axis int) { w.number(r.number(i*r.stride() + 8*axis)) })
	})
}
