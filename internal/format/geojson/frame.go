package geojson

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math/bits"
	"strings"

	"github.com/firn/firn/internal/format/source"
)

// geoJSONFrame finds the features of a file: in a FeatureCollection, in a bare array, or one after another.
type geoJSONFrame struct {
	*source.TextWindow
	inArray  bool
	inObject bool
	kind     string // the type of the outer object, or of the first of a sequence
	name     string // the collection's, which GDAL calls its layer by
	crs      []byte // the collection's member, as written
	// What other members were seen, to tell GeoJSON from other JSON.
	isSTAC, hasGeometry, hasProperties bool
}

// parse runs read on the window, with more text each time that it runs out.
func (f *geoJSONFrame) parse(read func(c *jsonCursor)) (end int, err error) {
	for {
		c := &jsonCursor{text: f.Text}
		read(c)
		// A number that the window cuts short can look like any other fault.
		if f.AtEnd || c.at < len(c.text) || c.err != nil && !errors.Is(c.err, errJSONEnds) && c.errAt < len(c.text)-2 {
			if c.err != nil {
				return 0, f.ErrorAt(f.Text, c.errAt, c.err)
			}
			return c.at, nil
		}
		if err := f.Grow(); err != nil {
			return 0, err
		}
	}
}

// start moves to the first feature.
func (f *geoJSONFrame) start() error {
	end, err := f.parse(func(c *jsonCursor) {
		if c.nextRecord(); c.accept("[") {
			f.inArray = true
			return
		}
		for more := c.enter('{'); more; more = c.next('}') {
			if key := string(c.key()); key == "features" && c.peek() == '[' && f.kind != "Feature" {
				c.at++
				f.inArray, f.inObject = true, true
				return
			} else {
				f.member(c, key)
			}
		}
	})
	if f.inArray {
		f.Skip(end)
	} else {
		f.crs = nil // the survey finds it again, in the first feature
	}
	return err
}

func (f *geoJSONFrame) member(c *jsonCursor, key string) {
	switch {
	case key == "type" && c.peek() == '"':
		f.kind = string(c.str())
	case key == "name" && c.peek() == '"':
		f.name = string(c.str())
	case key == "crs":
		f.crs = bytes.Clone(c.skip())
	case key == "features" && f.inObject:
		c.fail(errors.New(`the collection has two "features" members; join them`))
	default:
		f.isSTAC = f.isSTAC || key == "stac_version"
		f.hasGeometry = f.hasGeometry || key == "geometry"
		f.hasProperties = f.hasProperties || key == "properties"
		c.skip()
	}
}

// cut returns the length of the whole features in the window. It only counts braces: parsing is left to all cores.
func (f *geoJSONFrame) cut() (n int, last bool) {
	c := jsonCursor{text: f.Text}
	for c.nextRecord() {
		if first := f.Text[c.at]; first == ']' && f.inArray {
			return c.at, true
		} else if first != '{' {
			return len(f.Text), true // for the parser to describe
		}
		if c.at = objectEnd(f.Text, c.at); c.at < 0 {
			break
		}
		n = c.at
	}
	if f.AtEnd || c.at == len(f.Text) {
		n = len(f.Text)
	}
	return n, f.AtEnd
}

// objectEnd returns the index after the object that starts at text[i], or -1.
func objectEnd(text []byte, i int) int {
	for depth := 0; i < len(text); i++ {
		for ; i+8 < len(text); i += 8 {
			word := binary.LittleEndian.Uint64(text[i:])
			if found := matchByte(word, '"') | matchByte(word, '{') | matchByte(word, '}'); found != 0 {
				i += bits.TrailingZeros64(found) / 8
				break
			}
		}
		switch text[i] {
		case '{':
			if depth++; depth > 2*source.MaxNesting {
				return i + 1 // for the parser to refuse
			}
		case '}':
			if depth--; depth == 0 {
				return i + 1
			}
		case '"':
			for i = quoteOrEscape(text, i+1); i < len(text) && text[i] == '\\'; {
				i = quoteOrEscape(text, i+2)
			}
		}
	}
	return -1
}

// finish reads what follows the last feature.
func (f *geoJSONFrame) finish() error {
	_, err := f.parse(func(c *jsonCursor) {
		if f.inArray && !c.leave(']') {
			c.unexpected("']'")
		}
		for f.inObject && c.next('}') {
			f.member(c, string(c.key()))
		}
		if c.nextRecord() {
			c.fail(errors.New("more follows the end of the collection; keep one collection in a file"))
		}
	})
	if err == nil && f.inObject && f.kind != "" && !strings.EqualFold(f.kind, "FeatureCollection") {
		return fmt.Errorf("its type is %s, not FeatureCollection; convert it to GeoJSON", source.Excerpt([]byte(f.kind)))
	}
	return err
}

// HasRows tells by its start whether a .json file has features. A STAC item is a Feature, but not data.
func HasRows(in *source.Input) (bool, error) {
	w, err := source.NewTextWindow(in)
	if err != nil {
		return false, source.UnlessContent(err)
	}
	f := &geoJSONFrame{TextWindow: w}
	err = f.start()
	if f.inArray && f.kind == "" && err == nil {
		_, err = f.parse(func(c *jsonCursor) {
			if c.leave(']') {
				for f.inObject && c.next('}') {
					f.member(c, string(c.key()))
				}
				return
			}
			for more := c.enter('{'); more; more = c.next('}') {
				f.member(c, string(c.key()))
			}
		})
	}
	if err != nil { // broken GeoJSON is reported, not kept as a document
		return bytes.Contains(f.Text[:min(len(f.Text), 200)], []byte(`"Feature`)), source.UnlessContent(err)
	}
	isGeometry := !f.inArray && geometryKind([]byte(f.kind)) != 0 && bytes.Contains(f.Text, []byte(`"coordinates"`))
	isFeature := strings.EqualFold(f.kind, "Feature") || f.hasGeometry && f.hasProperties
	return !f.isSTAC && (strings.EqualFold(f.kind, "FeatureCollection") || isFeature || isGeometry), nil
}
